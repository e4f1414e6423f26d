//! Validates `source`, `guards` and `search`.

use std::path::Path;

use super::names::{self, Names};
use super::paths::Paths;
use super::yaml::{Entries, Text, Texts, expand_json, optional, suggest};
use super::{Child, Guards, Limit, Location, Search, Source, Table, file};
use crate::error::{Error, Result};
use crate::model::Type;

pub fn source(feed: &file::Feed, base_dir: &Path, replacement: Option<Location>) -> Result<Source> {
    let written = &feed.source;
    let url =
        |text: &Text| Location::parse(&text.get()?, base_dir).map_err(|fault| text.error(format!("`url` {fault}")));
    // A file that is replayed from a disk or a bucket needs none of the vendor's credentials.
    let needs_headers = replacement.as_ref().is_none_or(Location::is_http);
    let urls = replacement.map_or_else(|| written.url.0.iter().map(url).collect(), |location| Ok(vec![location]))?;
    if urls.is_empty() {
        return Err(feed.name.error("`source` has no `url`"));
    }
    let member = |text: &Text| glob::Pattern::new(&text.get()?).map_err(|error| text.is_not("a glob", error.msg));
    let source = Source {
        urls,
        headers: written.headers.0.iter().filter(|_| needs_headers).map(header).collect::<Result<_>>()?,
        format: optional(&written.format)?,
        member: written.member.as_ref().map(member).transpose()?,
        encoding: written.encoding.as_ref().map(encoding).transpose()?,
        delimiter: written.delimiter.as_ref().map(delimiter).transpose()?,
        quoting: optional(&written.quoting)?,
        fields: written.fields.as_ref().map(Texts::get).transpose()?,
        records: written.records.as_ref().map(Text::get).transpose()?,
        group_by: None,
        archive: written.archive.as_ref().map(|text| store(text, base_dir)).transpose()?,
    };
    let group_by = written.group_by.as_ref().map(|field| Paths::of_record(&source).check(field)).transpose()?;
    Ok(Source { group_by, ..source })
}

pub fn replacement_url(url: &str) -> Result<Location> {
    Location::parse(url, Path::new("")).map_err(|fault| Error::setup(format!("--source {fault}")))
}

impl Location {
    /// Tells a URL from a path, which starts at `base_dir`. A refusal does not quote the text.
    pub fn parse(text: &str, base_dir: &Path) -> Result<Self, &'static str> {
        let text = text.trim();
        let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
            let path = std::path::absolute(base_dir.join(text)).ok().filter(|_| !text.is_empty());
            return path.map(Self::Path).ok_or("is empty");
        };
        let url = url::Url::parse(text).map_err(|_| "is not a valid URL")?;
        match url.scheme() {
            "file" => url.to_file_path().map(Self::Path).map_err(|()| "is a file URL without an absolute path"),
            "http" | "https" | "gs" | "s3" | "az" if url.has_host() => {
                Ok(Self::Url(format!("{}://{rest}", scheme.to_lowercase())))
            }
            _ => Err("must be a path, or an http, https, gs, s3 or az URL with a host or bucket"),
        }
    }

    fn is_http(&self) -> bool {
        matches!(self, Self::Url(url) if url.starts_with("http"))
    }
}

/// A place that feedmill writes files to.
pub fn store(text: &Text, base_dir: &Path) -> Result<Location> {
    let location = Location::parse(&text.get()?, base_dir).ok().filter(|location| !location.is_http());
    location.ok_or_else(|| text.error("expected a folder, or a gs, s3 or az URL"))
}

fn header((name, value): &(Text, Text)) -> Result<(String, String)> {
    let header = (name.get()?, value.get()?.trim().to_owned());
    if reqwest::header::HeaderName::try_from(&header.0).is_err() {
        return Err(name.error(format!("`{name}` is not the name of an HTTP header")));
    }
    if reqwest::header::HeaderValue::try_from(&header.1).is_err() {
        return Err(value.error(format!("the header `{name}` holds a line break or another control character")));
    }
    Ok(header)
}

fn encoding(text: &Text) -> Result<&'static encoding_rs::Encoding> {
    const COMMON: [&str; 9] =
        ["utf-8", "utf-16le", "windows-1252", "latin1", "shift_jis", "euc-jp", "euc-kr", "gbk", "big5"];
    let label = text.get()?.to_lowercase();
    // Python's and Windows' names for encodings that WHATWG calls otherwise.
    let standard = match label.as_str() {
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "latin-1" => "latin1",
        "utf-8-sig" => "utf-8",
        other => other,
    };
    encoding_rs::Encoding::for_label_no_replacement(standard.as_bytes())
        .ok_or_else(|| text.error(format!("unknown encoding `{text}`")).advise(suggest(&label, COMMON)))
}

fn delimiter(text: &Text) -> Result<u8> {
    match text.get()?.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(text.error("`delimiter` must be one ASCII character other than a quote or a line end, or `tab`")),
    }
}

pub fn guards(written: Option<&file::Guards>) -> Result<Guards> {
    let guard = |pick: fn(&file::Guards) -> &Option<Text>, percent| {
        written.and_then(|guards| pick(guards).as_ref()).map_or(Ok(Limit::Percent(percent)), limit)
    };
    Ok(Guards {
        max_deleted: guard(|guards| &guards.max_deleted, 20.0)?,
        max_rejected: guard(|guards| &guards.max_rejected, 1.0)?,
        max_nulled: guard(|guards| &guards.max_nulled, 20.0)?,
    })
}

fn limit(text: &Text) -> Result<Limit> {
    let written = text.get()?;
    let limit = match written.strip_suffix('%') {
        Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Limit::Percent),
        None => written.replace('_', "").parse().ok().map(Limit::Count),
    };
    limit.ok_or_else(|| text.error(format!("`{text}` is neither a share from 0% to 100% nor a count of records")))
}

pub fn search(written: &file::Search, feed: &file::Feed, table: &Table, children: &[Child]) -> Result<Search> {
    let index = written.index.get()?;
    let is_allowed = |c: char| !c.is_uppercase() && (c.is_alphanumeric() || "_-.".contains(c));
    if !index.starts_with(char::is_alphanumeric) || !index.chars().all(is_allowed) || index.len() > 150 {
        return Err(written.index.error(format!("`{}` cannot name an index", written.index)).advise(
            "Use at most 150 bytes of lower-case letters, digits, `_`, `-` and `.`, starting with a letter or digit.",
        ));
    }
    let mut fields = Names::new("document field");
    for ((text, _), column) in feed.columns.0.iter().zip(&table.columns) {
        fields.take(text, &column.name)?;
    }
    for ((text, _), child) in feed.children.0.iter().zip(children) {
        fields.take(text, &child.table.name.name)?;
    }
    let id = written.id.as_ref().map(names::identifier).transpose()?;
    let id_column = table.columns.iter().find(|column| Some(&column.name) == id.as_ref());
    if let Some(text) = written.id.as_ref().filter(|_| id_column.is_some_and(|column| column.kind == Type::Json)) {
        return Err(text.error(format!("the json column `{text}` cannot be a document's id")));
    }
    let object = |entries: &Entries<serde_json::Value>| {
        entries.0.iter().map(|(key, json)| Ok((key.get()?, expand_json(key, json)?))).collect::<Result<_>>()
    };
    Ok(Search {
        index,
        id,
        include: written.include.0.iter().map(|text| fields.take_column(text)).collect::<Result<_>>()?,
        mappings: object(&written.mappings)?,
        settings: object(&written.settings)?,
    })
}
