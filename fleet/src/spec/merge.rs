//! Putting together what two roles say about one resource.

/// Why two declarations cannot be one resource, as the rest of a sentence. It is empty if they simply differ.
pub type Conflict = String;

/// The value that either gives for `key`.
pub fn either<T: Clone + PartialEq>(key: &str, a: &Option<T>, b: &Option<T>) -> Result<Option<T>, Conflict> {
    match (a, b) {
        (Some(_), Some(_)) => same(key, a, b),
        _ => Ok(a.as_ref().or(b.as_ref()).cloned()),
    }
}

pub fn same<T: Clone + PartialEq>(key: &str, a: &T, b: &T) -> Result<T, Conflict> {
    if a == b { Ok(a.clone()) } else { Err(format!("`{key}` differs")) }
}
