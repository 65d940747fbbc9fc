//! The HELP subcommand of any container, made of the usages and summaries of the others.

use crate::engine::{Args, Call, Command, Outcome, table};

impl Command {
    /// `name` is `container|help`.
    pub const fn help(name: &'static str) -> Self {
        Self::control(name, 2, help)
    }
}

fn help(call: &mut Call, _: Args) -> Outcome {
    let container = call.name.trim_end_matches("help");
    let lines = table::every().filter(|it| it.name != call.name).filter_map(|it| {
        let synopsis =
            format!("{} {}", it.name.strip_prefix(container)?.to_uppercase(), it.usage());
        Some([synopsis.trim_end().to_owned(), format!("    {}", it.about().summary)])
    });
    let lines: Vec<_> = lines.flatten().collect();
    call.help(&lines.iter().map(String::as_str).collect::<Vec<_>>())
}
