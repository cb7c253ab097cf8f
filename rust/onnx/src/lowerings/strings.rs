//! Ops on strings, which are indices into a table: see [`tenvoy_ops::ml::strings`].

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("StringConcat", |n| {
        n.give(n.string_table()?.op("join_strings").and(n.input(0)?).and(n.input(1)?).text_if(true))
    }),
    ("StringNormalizer", normalizer),
    ("StringSplit", split),
    ("TfIdfVectorizer", tf_idf),
    ("com.microsoft.Tokenizer", tokenizer),
];

/// Casts to `dtype`, or to strings if that is `None`, from numbers or strings.
pub fn cast<'a>(n: &Site<'a, '_>, x: Var<'a>, dtype: Option<DType>) -> Result<Var<'a>> {
    Ok(match (x.is_text(), dtype) {
        (true, None) => x,
        (true, Some(dtype)) => n
            .string_table()?
            .op("parse_numbers")
            .and(x)
            .with("integers", dtype.is_integer())
            .cast(dtype),
        (false, None) => n.string_table()?.op("format_numbers").and(x).text_if(true),
        (false, Some(dtype)) => x.cast(dtype),
    })
}

fn normalizer(n: &mut Site) -> Result<()> {
    // These are the languages whose case differs from Unicode's default.
    let locale = n.attrs.take_or("locale", String::new())?;
    let special = matches!(locale.split(['_', '-', '.']).next(), Some("tr" | "az" | "lt"));
    ensure!(!special, Unsupported, "the locale {locale:?} is not supported");
    let stopwords =
        n.take_texts("stopwords")?.iter().map(|word| String::from_utf8_lossy(word).into_owned());
    let attrs = attrs! {
        case: n.attrs.take::<Attr>("case_change_action")?,
        case_sensitive: n.attrs.take::<Attr>("is_case_sensitive")?,
        stopwords: stopwords.collect::<Vec<_>>(),
    };
    n.give(n.string_table()?.op("normalize_strings").and(n.input(0)?).with_all(attrs).text_if(true))
}

fn split(n: &mut Site) -> Result<()> {
    let attrs = attrs! {
        delimiter: n.attrs.take::<Attr>("delimiter")?,
        limit: n.attrs.take::<Attr>("maxsplit")?,
    };
    let outputs = n.string_table()?.op("split_strings").and(n.input(0)?).with_all(attrs).outputs(2);
    n.give_all(&[outputs[0].text_if(true), outputs[1]])
}

fn tf_idf(n: &mut Site) -> Result<()> {
    let strings = n.take_strings("pool_strings")?;
    let pool = n.list_tensor("pool_int64s", DType::I64)?.filter(|pool| !pool.is_empty());
    ensure!(pool.is_none() || strings.is_empty(), Model, "there are two pools");
    let attrs = attrs! {
        pool: pool.unwrap_or(strings),
        starts: n.attrs.take::<Attr>("ngram_counts")?,
        columns: n.list_tensor("ngram_indexes", DType::I64)?,
        weights: n.list_tensor("weights", DType::F32)?,
        mode: n.attrs.take::<String>("mode")?,
        shortest: n.attrs.take::<i64>("min_gram_length")?,
        longest: n.attrs.take::<i64>("max_gram_length")?,
        skips: n.attrs.take::<i64>("max_skip_count")?,
    };
    n.give(n.input(0)?.op("count_ngrams").with_all(attrs))
}

/// Of regular expressions, only a single class of characters is read, which is what scikit-learn's
/// vectorizers are exported with.
fn tokenizer(n: &mut Site) -> Result<()> {
    let pattern = n.attrs.take_or("tokenexp", String::new())?;
    let separators: Vec<String> = n.attrs.take_or("separators", vec![])?;
    let unsupported = |pattern: &str| {
        error!(Unsupported, "the pattern {pattern:?} is not a single class of characters")
    };
    let (ranges, single) = if separators.is_empty() {
        let class = pattern.strip_suffix('+').filter(|class| *class != "\\");
        (
            ranges_of(class.unwrap_or(&pattern)).ok_or_else(|| unsupported(&pattern))?,
            class.is_none(),
        )
    } else if separators == [""] {
        (vec![[0, LAST]], true)
    } else {
        let mut between = vec![[0, LAST]];
        for separator in &separators {
            between =
                without(between, &ranges_of(separator).ok_or_else(|| unsupported(separator))?);
        }
        (between, false)
    };
    let attrs = attrs! {
        ranges: ranges.concat(),
        single: single,
        mark: n.attrs.take::<bool>("mark")?,
        shortest: n.attrs.take::<i64>("mincharnum")?,
        pad: n.attrs.take::<String>("pad_value")?,
    };
    n.give(n.string_table()?.op("tokenize_strings").and(n.input(0)?).with_all(attrs).text_if(true))
}

const LAST: i64 = char::MAX as i64;
/// Keeps a search through the ranges short.
const MAX_RANGES: usize = 256;

fn without(mut ranges: Vec<[i64; 2]>, removed: &[[i64; 2]]) -> Vec<[i64; 2]> {
    for &[start, end] in removed {
        let sides = ranges
            .iter()
            .flat_map(|&[low, high]| [[low, high.min(start - 1)], [low.max(end + 1), high]]);
        ranges = sides.filter(|[low, high]| low <= high).collect();
    }
    ranges
}

/// The code points that a character, an escape, a dot or a bracketed class matches in RE2.
fn ranges_of(class: &str) -> Option<Vec<[i64; 2]>> {
    let all_but = |ranges: &[[i64; 2]]| without(vec![[0, LAST]], ranges);
    let Some(items) = class.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        let mut chars = class.chars();
        return match class {
            "." => Some(all_but(&[[10, 10]])),
            "^" | "$" | "|" => None,
            _ => item(&mut chars).filter(|_| chars.next().is_none()),
        };
    };
    let (mut chars, mut ranges) = (items.strip_prefix('^').unwrap_or(items).chars(), vec![]);
    while !chars.as_str().is_empty() {
        (!chars.as_str().starts_with(['[', ']']) && ranges.len() < MAX_RANGES).then_some(())?;
        ranges.extend(item(&mut chars)?);
        if let Some(rest) = chars.as_str().strip_prefix('-').filter(|rest| !rest.is_empty()) {
            chars = rest.chars();
            ranges.last_mut()?[1] = item(&mut chars)?[0][0];
        }
    }
    Some(if items.starts_with('^') { all_but(&ranges) } else { ranges })
}

fn item(chars: &mut std::str::Chars) -> Option<Vec<[i64; 2]>> {
    let only = |c: char| Some(vec![[c as i64; 2]]);
    let escaped = match chars.next()? {
        '\\' => chars.next()?,
        plain => return only(plain),
    };
    let class = match escaped.to_ascii_lowercase() {
        'w' => "[0-9A-Za-z_]",
        'd' => "[0-9]",
        's' => "[ \t\n\x0C\r]",
        _ if escaped == 'n' => return only('\n'),
        _ if escaped == 't' => return only('\t'),
        _ => return only(escaped).filter(|_| escaped.is_ascii_punctuation()),
    };
    let ranges = ranges_of(class)?;
    Some(if escaped.is_ascii_uppercase() { without(vec![[0, LAST]], &ranges) } else { ranges })
}
