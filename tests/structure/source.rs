//! A crate's modules and the paths that each one names, without comments and without code that is only for tests.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub type Path = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// From the project's folder, as in `fleet/src/spec/mod.rs`.
    pub file: String,
    /// The whole file. It is empty for a module that stands inside its parent's file.
    pub text: String,
    /// Below the crate's root.
    pub name: Path,
    /// As written. A lone identifier is a path too.
    pub paths: Vec<Path>,
    /// The names that `use` binds, and what each stands for.
    pub imports: Vec<(String, Path)>,
    pub literals: Vec<String>,
}

/// Gives a file's text, or `None` if there is no such file.
pub type Files<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Follows `mod` from the roots of the crate in `folder`.
pub fn read(folder: &str, files: Files) -> Vec<Module> {
    let mut reader = Reader { source: format!("{folder}/src"), files, modules: Vec::new() };
    let roots = ["lib", "main"].map(|root| reader.file(format!("{folder}/src/{root}.rs"), &[]));
    assert!(roots.contains(&true), "{folder} is no crate");
    reader.modules
}

enum Token {
    Word(String),
    Punct(char),
    Literal(String),
    Braces(Vec<Token>),
    /// In parentheses or square brackets.
    Group(Vec<Token>),
}
use Token::{Braces, Group, Literal, Punct, Word};

fn tokens(stream: TokenStream) -> Vec<Token> {
    let token = |tree| match tree {
        TokenTree::Ident(word) => Word(word.to_string()),
        TokenTree::Punct(punct) => Punct(punct.as_char()),
        TokenTree::Literal(literal) => Literal(literal.to_string().trim_matches('"').into()),
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Braces(tokens(group.stream())),
        TokenTree::Group(group) => Group(tokens(group.stream())),
    };
    stream.into_iter().map(token).collect()
}

struct Reader<'a> {
    source: String,
    files: Files<'a>,
    modules: Vec<Module>,
}

impl Reader<'_> {
    /// Returns whether the file exists.
    fn file(&mut self, file: String, name: &[String]) -> bool {
        let Some(text) = (self.files)(&file) else { return false };
        let all = tokens(text.parse().unwrap_or_else(|error| panic!("{file} is not Rust: {error}")));
        self.module(Module { file, text, name: name.into(), ..Module::default() }, &all);
        true
    }

    fn module(&mut self, mut module: Module, all: &[Token]) {
        self.scan(&mut module, all);
        self.modules.push(module);
    }

    fn scan(&mut self, module: &mut Module, mut rest: &[Token]) {
        loop {
            rest = match rest {
                [] => return,
                [Punct('#'), Group(attribute), rest @ ..]
                | [Punct('#'), Punct('!'), Group(attribute), rest @ ..] => match attribute.as_slice() {
                    [Word(word), ..] if word == "doc" => rest,
                    [Word(word), Group(condition)] if word == "cfg" && is_test(condition) => after_item(rest),
                    _ => {
                        self.scan(module, attribute);
                        rest
                    }
                },
                [Word(word), Word(child), body @ (Punct(';') | Braces(_)), rest @ ..] if word == "mod" => {
                    self.child(module, child, body);
                    rest
                }
                [Word(word), tree @ ..] if word == "use" => {
                    let mut found = Vec::new();
                    let rest = path_tree(tree, Vec::new(), &mut found);
                    module.paths.extend(found.iter().map(|(_, path)| path.clone()));
                    module.imports.extend(found);
                    rest
                }
                [Word(_), ..] => {
                    let mut found = Vec::new();
                    let rest = path_tree(rest, Vec::new(), &mut found);
                    module.paths.extend(found.into_iter().map(|(_, path)| path));
                    rest
                }
                [Braces(inner) | Group(inner), rest @ ..] => {
                    self.scan(module, inner);
                    rest
                }
                [Literal(text), rest @ ..] => {
                    module.literals.push(text.clone());
                    rest
                }
                [Punct(_), rest @ ..] => rest,
            }
        }
    }

    fn child(&mut self, parent: &Module, child: &str, body: &Token) {
        let name = [parent.name.as_slice(), &[child.into()]].concat();
        if let Braces(inner) = body {
            return self.module(Module { file: parent.file.clone(), name, ..Module::default() }, inner);
        }
        let stem = format!("{}/{}", self.source, name.join("/"));
        let is_found = self.file(format!("{stem}.rs"), &name) || self.file(format!("{stem}/mod.rs"), &name);
        assert!(is_found, "{} declares the module {child}, which has no file", parent.file);
    }
}

fn is_test(condition: &[Token]) -> bool {
    matches!(condition, [Word(word)] if word == "test")
}

fn after_item(all: &[Token]) -> &[Token] {
    let end = all.iter().position(|token| matches!(token, Punct(';' | ',') | Braces(_)));
    end.map_or(&[], |end| &all[end + 1..])
}

/// Reads one tree such as `a::{b, c::d as e}` into its paths, each with the name that it binds. Returns what follows.
fn path_tree<'a>(all: &'a [Token], mut path: Path, found: &mut Vec<(String, Path)>) -> &'a [Token] {
    let rest = match all {
        [Word(word), Punct(':'), Punct(':'), rest @ ..] => {
            path.push(word.clone());
            return path_tree(rest, path, found);
        }
        [Braces(branches), rest @ ..] => {
            for branch in
                branches.split(|token| matches!(token, Punct(','))).filter(|branch| !branch.is_empty())
            {
                path_tree(branch, path.clone(), found);
            }
            return rest;
        }
        [Word(word), rest @ ..] => {
            path.extend((word != "self").then(|| word.clone()));
            rest
        }
        [Punct('*'), rest @ ..] => {
            path.push("*".into());
            rest
        }
        rest => rest,
    };
    let bound = match rest {
        [Word(word), Word(alias), ..] if word == "as" => Some(alias),
        _ => path.last(),
    };
    found.extend(bound.cloned().map(|bound| (bound, path)));
    rest
}
