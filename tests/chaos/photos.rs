//! The mirrored column. Each mug has a photo for its price, but those at price 3 are missing.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use crate::support::{Listener, Session};

/// Serves each photo with its own name as the content.
pub fn host() -> Listener {
    Listener::new(|mut stream| {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(name) = head.first().and_then(|line| line.split([' ', '/']).nth(2)) else { return Ok(()) };
        let status = if name.ends_with("-3") { "404 Not Found" } else { "200 OK" };
        write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{name}", name.len())
    })
}

/// Adds the column to the shop's spec. `host` ends in a slash.
pub fn add_column(spec: &str, host: &str) -> String {
    let url = format!(r#"title == "Mug" ? "{host}" + sku + "-" + price : """#);
    let column = format!("  photo: {{ expr: '{url}', mirror: {{ to: photos, allow_hosts: [127.0.0.1] }} }}\n");
    spec.replace("children:", &(column + "children:"))
}

/// At any moment, each row must point at the whole file that it is due. A failed read proves nothing.
pub fn check(session: &mut Session, folder: &Path) -> sqlx::Result<()> {
    for row in session.try_cells("SELECT sku, title, price, photo FROM products")? {
        let [sku, title, price] = [0, 1, 2].map(|at| row[at].as_deref().unwrap_or_default());
        let read = |path| std::fs::read_to_string(folder.join("photos").join(path));
        let photo = row[3].as_ref().map(|path| read(path).unwrap_or_else(|error| panic!("{sku}, {path}: {error}")));
        match (title, price) {
            // It keeps the photo that it had, if any.
            ("Mug", "3") => {
                let is_its_own = |photo: &String| (0..3).any(|price| *photo == format!("{sku}-{price}"));
                assert!(photo.as_ref().is_none_or(is_its_own), "{sku} has {photo:?}");
            }
            _ => assert_eq!(photo, (title == "Mug").then(|| format!("{sku}-{price}")), "the photo of {sku}"),
        }
    }
    Ok(())
}
