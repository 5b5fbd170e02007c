// Prints what a description of each parameter should be, mostly by Rust's own formatting.
#![allow(dead_code)]

#[derive(Debug)]
enum Event { Quit, Key(u8, i64), Named(String) }

#[inline(never)]
fn texts(name: &str, owned: &String, list: &[i32], names: &Vec<String>) {
    println!("{name} {name:?} {owned:?} {list:?} {names:?} {}", list[1]);
}

#[inline(never)]
fn choices(maybe: Option<u32>, niche: &Option<String>, event: &Event, outcome: &Result<u8, &str>) {
    println!("{maybe:?} {niche:?} {event:?} {outcome:?}");
}

#[inline(never)]
fn letters(plain: char, wide: char) { println!("{plain:?} '{}'", wide.escape_unicode()); }

fn main() {
    letters('a', '日');
    texts(&"rent due"[..4], &"paid".to_string(), &[3, -4], &vec!["a".to_string(), String::new()]);
    choices(Some(7), &None, &Event::Quit, &Ok(1));
    choices(None, &Some("x".into()), &Event::Key(2, -9), &Err("late"));
    choices(None, &None, &Event::Named("n".into()), &Ok(0));
}
