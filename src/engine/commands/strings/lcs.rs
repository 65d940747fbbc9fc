//! `LCS key key [LEN] [IDX] [MINMATCHLEN len] [WITHMATCHLEN]`

use crate::engine::args::{self, Options};
use crate::engine::{Args, Call, Error, Outcome};
use crate::resp::Reply;
use crate::value::string::{Match, PagedString, longest_common_subsequence};

#[derive(Default)]
struct Request {
    wants_len: bool,
    wants_indexes: bool,
    min_match_len: i64,
    with_match_len: bool,
}

pub fn lcs(call: &mut Call, args: Args) -> Outcome {
    let open = |key| {
        let value = call.db.get::<PagedString>(key).map(Option::unwrap_or_default);
        value.map_err(|_| Error::new("ERR The specified keys must contain string values"))
    };
    let (left, right, request) = (open(args[1])?, open(args[2])?, Request::parse(&args[3..])?);
    // Redis's table has four bytes a cell. Ours is smaller, but the same limit bounds the time.
    if (left.len() + 1).saturating_mul(right.len() + 1) > call.config.proto_max_bulk_len / 4 {
        return Err(Error::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let left = left.to_bytes();
    let matches = longest_common_subsequence(&left, &right.to_bytes());
    let len = matches.iter().map(|found| found.len).sum();
    if request.wants_indexes {
        request.reply_indexes(call.reply, matches, len);
    } else if request.wants_len {
        call.reply.integer(len);
    } else {
        let stretches = matches.iter().rev().map(|found| &left[found.left_start..][..found.len]);
        call.reply.bulk_from(len, stretches);
    }
    Ok(())
}

impl Request {
    fn parse(args: Args) -> Result<Self, Error> {
        let (mut request, mut options) = (Self::default(), Options(args));
        while let Some(keyword) = options.keyword() {
            match keyword.as_str() {
                "LEN" => request.wants_len = true,
                "IDX" => request.wants_indexes = true,
                "MINMATCHLEN" => request.min_match_len = args::integer(options.value()?)?,
                "WITHMATCHLEN" => request.with_match_len = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        if request.wants_len && request.wants_indexes {
            return Err(Error::new(
                "ERR If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(request)
    }

    fn reply_indexes(&self, reply: &mut Reply, mut matches: Vec<Match>, len: usize) {
        matches.retain(|found| found.len as i64 >= self.min_match_len);
        reply.map(2);
        reply.bulk("matches");
        reply.array(matches.len());
        for found in matches {
            reply.array(2 + usize::from(self.with_match_len));
            for start in [found.left_start, found.right_start] {
                reply.array(2);
                reply.integer(start);
                reply.integer(start + found.len - 1);
            }
            if self.with_match_len {
                reply.integer(found.len);
            }
        }
        reply.bulk("len");
        reply.integer(len);
    }
}
