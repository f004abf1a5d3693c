//! What a session and its sub-tasks have spent of the limits that they share.

use parking_lot::Mutex;
use std::sync::Arc;
use wasmhost_policy::{Limit, Limits};

/// One session's place in the accounts of its family.
pub(crate) struct Budget {
    /// One lock covers the whole family, so that a check and its charge are a single step.
    accounts: Arc<Mutex<Vec<Account>>>,
    index: usize,
}

struct Account {
    parent: Option<usize>,
    limits: Limits,
    /// By this session alone.
    own: [u64; Limit::COUNT],
    /// By this session and all its descendants. It is wide because a guest can ask for a file of
    /// `u64::MAX` bytes.
    spent: [u128; Limit::COUNT],
}

/// A total that is past a limit.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Overdrawn {
    pub(crate) total: u64,
    /// The limit's amount, as a policy spells it.
    pub(crate) limit: String,
    /// The limit that was passed is an ancestor's, and not the session's own.
    pub(crate) is_ancestors: bool,
}

impl Budget {
    pub(crate) fn new(limits: Limits, parent: Option<&Self>) -> Self {
        let accounts = parent.map_or_else(Arc::default, |parent| parent.accounts.clone());
        let account = Account {
            parent: parent.map(|parent| parent.index),
            limits,
            own: Default::default(),
            spent: Default::default(),
        };
        let mut all = accounts.lock();
        all.push(account);
        let index = all.len() - 1;
        drop(all);
        Self { accounts, index }
    }

    /// Sets this session's own use of `limit`, as a total and not an increase. Fails if that
    /// overdraws its account or an ancestor's.
    ///
    /// Memory, disk, files, requests and processes are room, which is asked for before it is used.
    /// Room that is refused is not taken, and costs the parent nothing. Fuel and bytes are gone
    /// either way.
    pub(crate) fn set(&self, limit: Limit, own: u64) -> Result<(), Overdrawn> {
        let (key, accounts) = (limit as usize, &mut *self.accounts.lock());
        let before = accounts[self.index].own[key];
        let after = |account: &Account| account.spent[key] - u128::from(before) + u128::from(own);
        let is_room = matches!(
            limit,
            Limit::Memory | Limit::Disk | Limit::Files | Limit::HttpRequests | Limit::Processes
        );
        // Giving room back always succeeds.
        let overdrawn = self
            .lineage(accounts)
            .filter(|_| own > before || !is_room)
            .find_map(|(index, account)| {
                let total = u64::try_from(after(account)).unwrap_or(u64::MAX);
                (total > account.limits.get(limit)).then(|| Overdrawn {
                    total,
                    limit: account.limits.show(limit),
                    is_ancestors: index != self.index,
                })
            });
        if overdrawn.is_none() || !is_room {
            accounts[self.index].own[key] = own;
            let mut next = Some(self.index);
            while let Some(account) = next.map(|index| &mut accounts[index]) {
                (account.spent[key], next) = (after(account), account.parent);
            }
        }
        overdrawn.map_or(Ok(()), Err)
    }

    /// What this session and its descendants have used.
    pub(crate) fn spent(&self, limit: Limit) -> u64 {
        self.accounts.lock()[self.index].spent[limit as usize]
            .try_into()
            .unwrap_or(u64::MAX)
    }

    /// The least that is left in this session's account and in those of its ancestors.
    pub(crate) fn remaining(&self, limit: Limit) -> u64 {
        let left = |account: &Account| {
            u128::from(account.limits.get(limit)).saturating_sub(account.spent[limit as usize])
                as u64
        };
        self.lineage(&self.accounts.lock())
            .map(|(_, account)| left(account))
            .min()
            .unwrap_or(0)
    }

    fn lineage<'a>(
        &self,
        accounts: &'a [Account],
    ) -> impl Iterator<Item = (usize, &'a Account)> + use<'a> {
        std::iter::successors(Some(self.index), |index| accounts[*index].parent)
            .map(|index| (index, &accounts[index]))
    }
}
