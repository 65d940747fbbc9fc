//! The commands of the stream type.

use smallvec::smallvec;

use super::{Args, Rewriter, Step, Words, is, is_any, joined};
use crate::interop::{Dialect, Needs};

impl Rewriter<'_> {
    pub(super) fn rewrite_stream_command(
        &mut self,
        name: &str,
        key: &[u8],
        args: Args,
    ) -> Option<()> {
        let is_old = self.target == Dialect::Redis62;
        match (name, args) {
            ("xadd" | "xtrim", _) => self.add_or_trim(key, args)?,
            ("xreadgroup" | "xautoclaim", _) => return None,
            ("xcfgset" | "xidmprecord", _) if !self.target.understands(args) => {}
            ("xsetid", [_, _, _, ..]) if is_old => self.edit(key, &args[..3]),
            ("xgroup", [_, _, _, _, _, options @ ..]) if is_old => {
                let creates = options.iter().copied().find(|it| is(it, "MKSTREAM"));
                self.edit(key, &joined(&args[..5], creates.as_slice()))
            }
            ("xdelex", [_, _, rest @ ..])
                if !rest.iter().any(|it| is_any(it, &["DELREF", "ACKED"])) =>
            {
                let ids = rest.iter().copied().skip_while(|it| !is(it, "IDS")).skip(2);
                self.edit(
                    key,
                    &[b"XDEL", key]
                        .into_iter()
                        .chain(ids.filter(|it| !is(it, "KEEPREF")))
                        .collect::<Words>(),
                )
            }
            // Only Redis 6.2 keeps an entry pending when it is claimed after its deletion.
            ("xclaim", &[_, _, _, _, _, id, ..]) if is_old != (self.source == Dialect::Redis62) => {
                (self.emit)(Step::NeedsEntry { key, id });
                self.edit(key, args)
            }
            _ => self.edit(key, args),
        }
        Some(())
    }

    /// The stream holds forms that a server takes only from its primary.
    fn add_or_trim(&mut self, key: &[u8], args: Args) -> Option<()> {
        let (mut kept, mut rest): (Words, _) = (smallvec![args[0], key], args.get(2..)?);
        let (mut identity, mut is_derived) = (None, false);
        while let [word, after @ ..] = rest {
            let (count, keeps) = match word {
                _ if is_any(word, &["MAXLEN", "MINID"]) => {
                    (if is(after.first()?, "=") { 3 } else { 2 }, true)
                }
                _ if is_any(word, &["NOMKSTREAM", "DELREF", "ACKED"]) => (1, true),
                _ if is(word, "KEEPREF") => (1, false),
                _ if is(word, "LIMIT") => (2, false),
                _ if is(word, "IDMPAUTO") => (2, false),
                _ if is(word, "IDMP") => (3, false),
                _ => break,
            };
            is_derived |= is(word, "IDMPAUTO");
            identity = if is(word, "IDMP") { after.get(..2) } else { identity };
            let option;
            (option, rest) = rest.split_at_checked(count)?;
            kept.extend_from_slice(if keeps { option } else { &[] });
        }
        let keeps_identities = self.target.drops(Needs::IDEMPOTENCY).is_none();
        match rest.first() {
            // A repeated message, which added nothing.
            Some(id) if is(id, "*") && (is_derived || identity.is_some()) => return Some(()),
            Some(id) if id.ends_with(b"*") => return None,
            _ if kept[2..].contains(&&b"~"[..]) || (is_derived && keeps_identities) => return None,
            _ => self.edit(key, &joined(&kept, rest)),
        }
        if let (Some(&[producer, message]), Some(id), true) =
            (identity, rest.first(), keeps_identities)
        {
            self.edit(key, &[b"XIDMPRECORD", key, producer, message, id]);
        }
        Some(())
    }
}
