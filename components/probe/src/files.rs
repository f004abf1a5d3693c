//! The steps that use files, through the standard library as any program would.

use crate::number;
use std::{
    cell::RefCell,
    fs::{self, File},
    io::{self, Write},
    time::{Duration, UNIX_EPOCH},
};

thread_local! {
/// The file that `keep` opened, for `put` and `cut`.
static KEPT: RefCell<Option<File>> = const { RefCell::new(None) };
}

pub fn run(step: &[&str]) -> io::Result<()> {
    match *step {
        ["read", path] | [path @ ("/tmp/mine.py" | "/tmp_/mine.py")] => {
            println!("{}", fs::read_to_string(path)?)
        }
        ["show", path] => _ = io::copy(&mut File::open(path)?, &mut io::stdout())?,
        ["write", path, text] => fs::write(path, text)?,
        ["save", path] => _ = io::copy(&mut io::stdin(), &mut File::create(path)?)?,
        ["append", path, text] => File::options()
            .append(true)
            .open(path)?
            .write_all(text.as_bytes())?,
        ["resize", path, bytes] => File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?
            .set_len(number(bytes))?,
        ["touch", path, seconds] => {
            File::open(path)?.set_modified(UNIX_EPOCH + Duration::from_secs(number(seconds)))?
        }
        ["keep", path] => KEPT.set(Some(File::options().append(true).create(true).open(path)?)),
        ["put", text] => KEPT.with_borrow(|kept| {
            kept.as_ref()
                .expect("a kept file")
                .write_all(text.as_bytes())
        })?,
        ["cut"] => KEPT.with_borrow(|kept| kept.as_ref().expect("a kept file").set_len(1))?,
        ["mtime", path] => {
            println!(
                "{}",
                fs::metadata(path)?
                    .modified()?
                    .duration_since(UNIX_EPOCH)
                    .unwrap()
                    .as_secs()
            )
        }
        ["stat", path] => println!("{}", fs::metadata(path)?.len()),
        ["await", path] => {
            while fs::metadata(path)?.len() == 0 {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        ["mkdir", path] => fs::create_dir_all(path)?,
        ["rm", path] => fs::remove_file(path)?,
        ["rmdir", path] => fs::remove_dir(path)?,
        ["rmtree", path] => fs::remove_dir_all(path)?,
        ["mv", from, to] => fs::rename(from, to)?,
        ["ln", from, to] => fs::hard_link(from, to)?,
        #[expect(deprecated, reason = "its replacement is not stable for WASI")]
        ["symlink", target, path] => fs::soft_link(target, path)?,
        ["ls", path] => {
            let names = fs::read_dir(path)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            println!("{}", names.collect::<io::Result<Vec<_>>>()?.join(" "));
        }
        ["fill", path, mib] => {
            let (mut file, block) = (File::create(path)?, vec![b'x'; 1 << 20]);
            (0..number(mib)).try_for_each(|_| file.write_all(&block))?;
        }
        ["many", dir, count, text] => {
            (0..number(count)).try_for_each(|index| fs::write(format!("{dir}/{index}"), text))?
        }
        ["gather", dir, count] => {
            let sizes =
                (0..number(count)).map(|index| Ok(fs::read(format!("{dir}/{index}"))?.len()));
            println!("{}", sizes.sum::<io::Result<usize>>()?)
        }
        ["hold", path, count] => {
            _ = (0..number(count))
                .map(|_| File::open(path))
                .collect::<io::Result<Vec<_>>>()?
        }
        ["interleave", dir, count] => {
            let mut files = (0..number(count))
                .map(|index| File::create(format!("{dir}/{index}")))
                .collect::<io::Result<Vec<_>>>()?;
            ["a", "b"].iter().try_for_each(|text| {
                files
                    .iter_mut()
                    .try_for_each(|file| file.write_all(text.as_bytes()))
            })?;
        }
        ["increment", path] => {
            fs::write(path, (number(&fs::read_to_string(path)?) + 1).to_string())?
        }
        _ => panic!("unknown step {step:?}"),
    }
    Ok(())
}
