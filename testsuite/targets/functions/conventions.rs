// Prints what a probe on the function of each name should see.
#![allow(dead_code)]

fn black_box<T: Copy>(value: T) -> T { unsafe { std::ptr::read_volatile(&value) } }

struct Point { x: i32, y: i32 }
struct Mixed { small: u8, large: u64 }
struct Triple { a: u16, b: u16, c: u16 }
struct Large { first: i64, rest: [i64; 4], last: i64 }
#[repr(C)]
pub struct Foreign { x: i32, y: i32 }

#[inline(never)]
fn pair(by: i32) -> Point { Point { x: 3 + by, y: -4 - by } }
#[inline(never)]
fn mixed(number: u64) -> Mixed { Mixed { small: 7, large: number } }
#[inline(never)]
fn triple(number: u16) -> Triple { Triple { a: number, b: 2, c: 3 } }
#[inline(never)]
fn large(number: i64) -> Large { Large { first: number, rest: [0; 4], last: -number } }
#[inline(never)]
fn optional(number: i64) -> Option<i64> { Some(number) }
#[inline(never)]
fn wide(number: i32) -> [i32; 3] { [number; 3] }
#[inline(never)]
fn after(name: &str, point: Point, maybe: Option<u32>, flag: bool, whole: Large, mut number: i64) -> String {
    number += 1;
    format!("{name} {} {maybe:?} {flag} {} {number}", point.y, whole.last)
}
#[no_mangle]
#[inline(never)]
pub extern "C" fn foreign(number: i32) -> Foreign { Foreign { x: number, y: 9 } }

fn main() {
    let point = pair(black_box(10));
    println!("pair 10 {} {}", point.x, point.y);
    let both = mixed(black_box(1 << 40));
    println!("mixed {} {}", both.small, both.large);
    let three = triple(black_box(11));
    println!("triple {} {} {}", three.a, three.b, three.c);
    let whole = large(black_box(12));
    println!("large 12 {} {}", whole.first, whole.last);
    println!("optional {}", optional(black_box(13)).unwrap());
    println!("wide {}", wide(black_box(14))[2]);
    after("rent", point, Some(1), true, whole, black_box(500));
    println!("after rent -14 1 -12 500");
    let plain = foreign(black_box(15));
    println!("foreign 15 {} {}", plain.x, plain.y);
}
