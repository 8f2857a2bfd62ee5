//! Decides which leases a worker takes, so that a fleet converges on equal shares.

use std::collections::BTreeMap;

/// A shard that can be read now.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    /// Who holds its lease, if that has not expired.
    pub owner: Option<&'a str>,
    /// Who has asked the owner for it.
    pub claimant: Option<&'a str>,
    /// Whether it had no owner at the previous look either.
    pub overdue: bool,
}

/// Indexes into the offers.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Shards with no owner.
    pub take: Vec<usize>,
    /// Shards to ask their owners for.
    pub claim: Vec<usize>,
}

/// What the worker `me`, which may hold `most` leases, does next. Earlier offers are preferred.
pub fn plan(offers: &[Offer], me: &str, most: usize) -> Plan {
    let mut shares: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, offer) in offers.iter().enumerate() {
        if let Some(owner) = offer.owner {
            shares.entry(offer.claimant.unwrap_or(owner)).or_default().push(index);
        }
    }
    let mut mine = shares.remove(me).map_or(0, |share| share.len());
    let fair = offers.len().div_ceil(shares.len() + 1);
    let mut plan = Plan::default();
    for (index, offer) in offers.iter().enumerate().filter(|(_, offer)| offer.owner.is_none()) {
        // What the others have left lying, perhaps because they are full, is taken beyond a fair share.
        if mine < most && (mine < fair || offer.overdue) {
            plan.take.push(index);
            mine += 1;
        }
    }
    while let Some(largest) = shares.values_mut().max_by_key(|share| share.len())
        && mine < most
        && largest.len() > mine + 1
        && let Some(at) = largest.iter().position(|&index| offers[index].claimant.is_none())
    {
        plan.claim.push(largest.remove(at));
        mine += 1;
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_fleet_settles_on_equal_shares_within_its_limits() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let workers = &["a", "b", "c", "d", "e"][..random.usize(1..=5)];
            let most = random.usize(1..20);
            let mut owners = vec![None; random.usize(1..40)];
            for &worker in workers {
                for _ in 0..random.usize(..=most) {
                    let shard = random.usize(..owners.len());
                    owners[shard] = Some(worker);
                }
            }
            for round in 0..8 {
                for &worker in workers {
                    let offer = |&owner| Offer { owner, claimant: None, overdue: round > 0 };
                    let plan = plan(&owners.iter().map(offer).collect::<Vec<_>>(), worker, most);
                    assert!(round < 7 || plan == Plan::default(), "it never settles");
                    plan.take.into_iter().chain(plan.claim).for_each(|index| owners[index] = Some(worker));
                }
            }
            let share = |worker| owners.iter().filter(|&&owner| owner == Some(worker)).count();
            let shares: Vec<usize> = workers.iter().copied().map(share).collect();
            assert_eq!(shares.iter().sum::<usize>(), owners.len().min(most * workers.len()));
            assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
        }
    }

    #[test]
    fn a_claim_counts_for_its_claimant() {
        let offer = |claimant| Offer { owner: Some("a"), claimant, overdue: false };
        assert_eq!(plan(&[offer(None), offer(Some("b"))], "b", 9), Plan::default());
    }
}
