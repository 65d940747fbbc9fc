//! The next step after a refused directive. Nothing here quotes a value, which may be a password.

use super::setting::Setting;
use super::syntax::Syntax;
use super::table::{self, SETTINGS};

/// What other servers call a setting.
const SYNONYMS: [(&str, &str); 7] = [
    ("password", "requirepass"),
    ("host", "bind"),
    ("listen", "bind"),
    ("data", "dir"),
    ("data-dir", "dir"),
    ("datadir", "dir"),
    ("memory", "maxmemory"),
];
const MIN_SIMILARITY: f64 = 0.88;
const FILE_COMES_FIRST: &str = "Give the config file first: `perdure serve FILE --name value`";
const NO_SIGN: &str = "Put only a space between the name and the value";

pub fn for_unknown(name: &[u8]) -> String {
    let typed = String::from_utf8_lossy(name).to_lowercase();
    let (name, has_sign) = typed.split_once(['=', ':']).map_or((&*typed, false), |it| (it.0, true));
    match name {
        _ if has_sign && table::find(name.as_bytes()).is_some() => NO_SIGN.into(),
        "config" | "conf" | "config-file" => FILE_COMES_FIRST.into(),
        "loadmodule" => "Perdure has no modules, so remove it".into(),
        "sentinel" => "Run Redis's own Sentinel, which manages Perdure too".into(),
        _ => closest_to(name).map_or_else(
            || "Remove it, or find its counterpart in docs/configuration.md".into(),
            |known| format!("Did you mean `{known}`?"),
        ),
    }
}

fn closest_to(name: &str) -> Option<&'static str> {
    let known = SETTINGS.iter().flat_map(Setting::names).map(|known| (known, known));
    let scored = known.chain(SYNONYMS).map(|(it, known)| (strsim::jaro_winkler(name, it), known));
    let (similarity, known) = scored.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (similarity >= MIN_SIMILARITY).then_some(known)
}

/// `None` where the refusal says enough.
pub fn for_values(setting: &Setting, values: &[Vec<u8>]) -> Option<&'static str> {
    Some(match (setting.syntax, values) {
        _ if values.iter().any(|value| value.starts_with(b"#")) => {
            "A comment needs a line of its own"
        }
        (_, [sign, _, ..]) if sign == b"=" => NO_SIGN,
        (_, [_, .., file]) if file.ends_with(b".conf") => FILE_COMES_FIRST,
        (Syntax::Size(_), _) => "Give a whole number and a unit without a space, such as 1500mb",
        (Syntax::Text, [_, _, ..]) => "Put a value that has spaces in quotes",
        (Syntax::Words, _) | (_, []) => setting.about,
        _ => return None,
    })
}
