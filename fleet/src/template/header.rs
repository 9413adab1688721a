//! How a template treats the white space around its tags, and Ansible's first line `#jinja2: …`, which sets that.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Whitespace {
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
}

/// The options of the header, if there is one, and the template below it.
pub fn split(source: &str) -> (Option<&str>, &str) {
    match source.strip_prefix("#jinja2:") {
        Some(rest) => {
            let (options, body) = rest.split_once('\n').unwrap_or((rest, ""));
            (Some(options), body)
        }
        None => (None, source),
    }
}

impl Whitespace {
    /// With a header's options, such as `trim_blocks: True, lstrip_blocks: "true"`.
    pub fn with(mut self, options: &str) -> Result<Self, String> {
        for option in options.split(',').map(str::trim).filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once(':').unwrap_or((option, ""));
            let flag = value.trim().trim_matches(['"', '\'']).to_ascii_lowercase().parse();
            match (name.trim(), flag) {
                ("trim_blocks", Ok(flag)) => self.trim_blocks = flag,
                ("lstrip_blocks", Ok(flag)) => self.lstrip_blocks = flag,
                ("keep_trailing_newline", Ok(true)) => {}
                _ => {
                    return Err(format!(
                        "`#jinja2:` cannot set `{option}`: write only `trim_blocks: True` or `lstrip_blocks: True`, and put literal braces between {{% raw %}} and {{% endraw %}}"
                    ));
                }
            }
        }
        Ok(self)
    }
}

/// The number of the first line that has only a tag, and would leave an empty line after one that ends in a backslash.
pub fn tag_in_continued_line(source: &str) -> Option<usize> {
    let lines = || source.lines().map(str::trim);
    let is_bare_tag = |line: &str| {
        line.starts_with("{%") && line.ends_with("%}") && !line.starts_with("{%-") && !line.ends_with("-%}")
    };
    let found =
        lines().zip(lines().skip(1)).position(|(above, line)| above.ends_with('\\') && is_bare_tag(line));
    found.map(|index| index + 2)
}
