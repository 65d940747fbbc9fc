//! The pieces that requests and replies are both made of.

/// A line such as `*3` or `:-1`.
#[inline(always)]
pub fn line(out: &mut Vec<u8>, marker: u8, number: i64) {
    let digit = |value: i64| b'0' + value as u8;
    match number {
        0..10 => out.extend_from_slice(&[marker, digit(number), b'\r', b'\n']),
        10..100 => {
            out.extend_from_slice(&[marker, digit(number / 10), digit(number % 10), b'\r', b'\n']);
        }
        _ => long_line(out, marker, number),
    }
}

fn long_line(out: &mut Vec<u8>, marker: u8, number: i64) {
    out.push(marker);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    out.extend_from_slice(b"\r\n");
}

#[inline]
pub fn bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    line(out, b'$', bytes.len() as i64);
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

#[inline]
pub fn command(out: &mut Vec<u8>, args: &[impl AsRef<[u8]>]) {
    line(out, b'*', args.len() as i64);
    args.iter().for_each(|arg| bulk(out, arg.as_ref()));
}
