//! Tells a repository's servers apart.
//!
//! A restart can change a server's history, and a failover its address. One that shares neither
//! with another may be its rebuilt machine or a stranger, and nothing shows which.

use std::collections::BTreeSet;

use super::{Base, Catalog, Chain};
use crate::log::Lineage;

/// A history, and the addresses that its bases came from.
pub struct Origin {
    lineage: Lineage,
    addresses: BTreeSet<String>,
}

impl Origin {
    pub fn of(base: &Base) -> Self {
        Self { lineage: base.place.lineage.clone(), addresses: [base.source.clone()].into() }
    }

    pub fn is_related_to(&self, other: &Self) -> bool {
        !self.addresses.is_disjoint(&other.addresses) || self.lineage.is_related_to(&other.lineage)
    }
}

impl Catalog {
    /// One for each of `lineages`, in its order.
    pub fn origins(&self) -> impl Iterator<Item = Origin> {
        self.lineages().into_iter().map(|lineage| {
            let addresses = self.bases_on(&lineage).map(|base| base.source.clone()).collect();
            Origin { lineage, addresses }
        })
    }

    /// The newest base and its log of each server other than the one written to last.
    pub fn displaced_chains(&self) -> Vec<Chain<'_>> {
        let mut servers = Vec::<Vec<Origin>>::new();
        for origin in self.origins() {
            let is_known = |server: &Vec<Origin>| server.iter().any(|it| it.is_related_to(&origin));
            let at = servers.iter().position(is_known).unwrap_or(servers.len());
            // An origin can show that two servers are one. Each keeps its newest origin first.
            let mut server: Vec<_> = servers.extract_if(.., |it| is_known(it)).flatten().collect();
            server.push(origin);
            servers.insert(at, server);
        }
        let newest = |Origin { lineage, .. }: &Origin| {
            Some(self.chain(self.bases_on(lineage).next_back()?, lineage))
        };
        servers.iter().skip(1).filter_map(|server| server.iter().find_map(newest)).collect()
    }
}
