//! `tls-ciphers` and `tls-ciphersuites`: OpenSSL's lists, applied to the suites that rustls has.
//!
//! As in OpenSSL, a word that names none of the suites at hand selects nothing.

use rustls::SupportedCipherSuite;
use rustls::crypto::ring::cipher_suite::*;

struct Suite {
    suite: &'static SupportedCipherSuite,
    /// Its name in OpenSSL, its standard name, then the keywords that select it.
    words: &'static str,
}

/// The keywords that select every suite for TLS 1.2.
const COMMON_KEYWORDS: &str = "ALL DEFAULT HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

/// In OpenSSL's order.
static TLS12: [Suite; 6] = [
    Suite {
        suite: &TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        words: "ECDHE-ECDSA-AES256-GCM-SHA384 TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 \
                ECDSA aECDSA AES AESGCM AES256 FIPS",
    },
    Suite {
        suite: &TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        words: "ECDHE-RSA-AES256-GCM-SHA384 TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 \
                aRSA AES AESGCM AES256 FIPS",
    },
    Suite {
        suite: &TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        words: "ECDHE-ECDSA-CHACHA20-POLY1305 TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 \
                ECDSA aECDSA CHACHA20",
    },
    Suite {
        suite: &TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        words: "ECDHE-RSA-CHACHA20-POLY1305 TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256 \
                aRSA CHACHA20",
    },
    Suite {
        suite: &TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        words: "ECDHE-ECDSA-AES128-GCM-SHA256 TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 \
                ECDSA aECDSA AES AESGCM AES128 FIPS",
    },
    Suite {
        suite: &TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        words: "ECDHE-RSA-AES128-GCM-SHA256 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 \
                aRSA AES AESGCM AES128 FIPS",
    },
];

static TLS13: [Suite; 3] = [
    Suite { suite: &TLS13_AES_256_GCM_SHA384, words: "TLS_AES_256_GCM_SHA384" },
    Suite { suite: &TLS13_CHACHA20_POLY1305_SHA256, words: "TLS_CHACHA20_POLY1305_SHA256" },
    Suite { suite: &TLS13_AES_128_GCM_SHA256, words: "TLS_AES_128_GCM_SHA256" },
];

impl Suite {
    /// `selector` is words joined by `+`, all of which must hold.
    fn matches(&self, selector: &str) -> bool {
        let words = || self.words.split(' ').chain(COMMON_KEYWORDS.split(' '));
        selector.split('+').all(|wanted| words().any(|word| word == wanted))
    }
}

/// The suites for TLS 1.2 that a cipher string selects, in order of preference.
pub fn for_tls12(list: &str) -> Result<Vec<SupportedCipherSuite>, String> {
    let list = if list.trim().is_empty() { "DEFAULT" } else { list };
    let (mut chosen, mut allowed) = (Vec::<&Suite>::new(), Vec::from_iter(&TLS12));
    for rule in list.split([':', ',', ';', ' ']) {
        match rule.split_at_checked(1) {
            Some(("!", selector)) => {
                allowed.retain(|suite| !suite.matches(selector));
                chosen.retain(|suite| !suite.matches(selector));
            }
            Some(("-", selector)) => chosen.retain(|suite| !suite.matches(selector)),
            Some(("+", selector)) => chosen.sort_by_key(|suite| suite.matches(selector)),
            Some(("@", "STRENGTH")) => chosen.sort_by_key(|suite| suite.matches("AES128")),
            // Higher levels also forbid certificates with keys that rustls takes.
            Some(("@", "SECLEVEL=0" | "SECLEVEL=1" | "SECLEVEL=2")) => {}
            Some(("@", _)) => {
                return Err("only @STRENGTH, and @SECLEVEL up to 2, are supported".into());
            }
            _ => allowed.iter().filter(|suite| suite.matches(rule)).for_each(|suite| {
                add(&mut chosen, suite);
            }),
        }
    }
    at_least_one(&chosen, &TLS12)
}

/// The suites for TLS 1.3 in a list of names.
pub fn for_tls13(list: &str) -> Result<Vec<SupportedCipherSuite>, String> {
    let mut chosen = if list.trim().is_empty() { Vec::from_iter(&TLS13) } else { Vec::new() };
    for name in list.split(':').map(str::trim) {
        if let Some(suite) = TLS13.iter().find(|suite| suite.words == name) {
            add(&mut chosen, suite);
        }
    }
    at_least_one(&chosen, &TLS13)
}

fn add(chosen: &mut Vec<&'static Suite>, new: &'static Suite) {
    if chosen.iter().all(|suite| suite.words != new.words) {
        chosen.push(new);
    }
}

fn at_least_one(chosen: &[&Suite], all: &[Suite]) -> Result<Vec<SupportedCipherSuite>, String> {
    if chosen.is_empty() {
        let names = Vec::from_iter(all.iter().filter_map(|suite| suite.words.split(' ').next()));
        return Err(format!("it must allow at least one of {}", names.join(", ")));
    }
    Ok(chosen.iter().map(|chosen| *chosen.suite).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cipher_strings_select_and_order_suites() {
        for (list, expected) in [
            ("", &[0, 1, 2, 3, 4, 5][..]),
            ("DEFAULT:!MEDIUM", &[0, 1, 2, 3, 4, 5]),
            ("HIGH:!aNULL:!MD5:!RSA:!SHA256:!AES128", &[0, 1, 2, 3]),
            ("EECDH+CHACHA20 EECDH+aRSA+AESGCM", &[2, 3, 1, 5]),
            ("AES128-SHA,ECDHE-RSA-AES128-GCM-SHA256:AES256:@STRENGTH", &[0, 1, 5]),
            ("aRSA:+AES256", &[3, 5, 1]),
            ("ECDSA:-AES:AES128:!aRSA:aRSA:@SECLEVEL=2", &[2, 4]),
        ] {
            let expected = Vec::from_iter(expected.iter().map(|&index| *TLS12[index].suite));
            assert_eq!(for_tls12(list).unwrap(), expected, "{list}");
        }
        for list in ["AES128-SHA", "RSA", "ALL:!ECDHE", "ALL:@SECLEVEL=3", "é"] {
            assert!(for_tls12(list).is_err(), "{list}");
        }
    }
}
