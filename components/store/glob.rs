//! Which paths below a folder a glob selects.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A glob, split into the folder that it starts from and a pattern for the paths below.
pub struct Glob {
    /// Empty, or with a final slash.
    pub folder: String,
    /// `None` selects every file.
    whole: Option<GlobMatcher>,
    /// The pattern of each level above the first `**`.
    levels: Vec<GlobMatcher>,
    /// Whether it selects at any depth.
    recursive: bool,
    /// The levels that start with a dot, and so ask for hidden names.
    dotted: Vec<GlobMatcher>,
}

impl Glob {
    /// Every file below a folder.
    pub fn below(folder: &str) -> Glob {
        let slash = if folder.is_empty() || folder.ends_with('/') { "" } else { "/" };
        Glob { folder: format!("{folder}{slash}"), whole: None, levels: vec![], recursive: true, dotted: vec![] }
    }

    /// `None` if the text has no wildcard, or is not a well-formed glob and so can only be a name.
    pub fn parse(text: &str) -> Option<Glob> {
        let start = text[..text.find(SPECIAL)?].rfind('/').map_or(0, |slash| slash + 1);
        let (folder, pattern) = text.split_at(start);
        // As in a shell, a final slash selects folders, which stand for the files below them.
        let pattern = &if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.into() };
        // A level does not compile alone if braces hold a slash; the levels are then unknown, as after `**`.
        let levels: Vec<_> = pattern.split('/').take_while(|level| !level.contains("**")).map_while(matcher).collect();
        Some(Glob {
            folder: folder.into(),
            whole: Some(matcher(pattern)?),
            recursive: levels.len() < pattern.split('/').count(),
            levels,
            dotted: pattern.split('/').filter(|level| level.starts_with('.')).filter_map(matcher).collect(),
        })
    }

    /// The text before the first wildcard.
    #[cfg(feature = "aws")]
    pub fn literal_start(text: &str) -> &str {
        &text[..text.find(SPECIAL).unwrap_or(text.len())]
    }

    /// Whether it can select anything in subfolders.
    #[cfg(feature = "aws")]
    pub fn is_deep(&self) -> bool {
        self.recursive || self.levels.len() > 1
    }

    /// Whether a subfolder can hold selected files. Those directly in the folder have `depth` 0.
    /// Only a level of the pattern follows a link: `**` would meet loops, and files twice.
    pub fn enters(&self, name: &Path, depth: usize, is_link: bool) -> bool {
        match self.levels.get(depth) {
            Some(level) => (self.recursive || depth + 1 < self.levels.len()) && level.is_match(name),
            None => self.recursive && !is_link,
        }
    }

    /// Whether the name of a file or subfolder is to be passed over.
    pub fn hides(&self, name: &Path) -> bool {
        name.as_os_str().as_encoded_bytes().starts_with(b".") && !self.dotted.iter().any(|level| level.is_match(name))
    }

    /// Whether a file's path below the folder matches.
    pub fn matches(&self, relative: &Path) -> bool {
        self.whole.as_ref().is_none_or(|whole| whole.is_match(relative))
    }
}

fn matcher(pattern: &str) -> Option<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    glob.ok().map(|glob| glob.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_enters_every_folder_that_holds_a_match() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut path = |parts: &[&str]| {
            (0..random.usize(1..4)).map(|_| *random.choice(parts).unwrap()).collect::<Vec<_>>().join("/")
        };
        let mut matches = 0;
        for _ in 0..150 {
            let pattern = format!("*/{}", path(&["a", "*", "**", "?b", "[ab]", "{a,b}", "{a/b,ab}"]));
            let glob = Glob::parse(&pattern).unwrap();
            for _ in 0..40 {
                let file = format!("a/{}", path(&["a", "b", "ab"]));
                if glob.matches(file.as_ref()) {
                    matches += 1;
                    let mut folders = Path::new(&file).parent().unwrap().iter().enumerate();
                    assert!(folders.all(|(depth, name)| glob.enters(name.as_ref(), depth, false)), "{pattern} {file}");
                }
            }
        }
        assert!(matches > 500, "{matches}");
    }

    #[test]
    fn the_folder_ends_before_the_first_wildcard() {
        let folder = |text| Glob::parse(text).map(|glob| glob.folder);
        assert_eq!(folder("/logs/2027-*/a.gz").as_deref(), Some("/logs/"));
        assert_eq!(folder("*.csv").as_deref(), Some(""));
        assert_eq!(folder("logs/a.csv"), None);
        assert_eq!(folder("logs/a[1.csv"), None);
    }
}
