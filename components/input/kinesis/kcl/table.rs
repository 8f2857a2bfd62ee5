//! The lease table, in the layout of vmware-go-kcl, which Baker uses.
//!
//! Every write is conditional, so a worker that has lost a lease changes nothing.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder as Update;
use aws_sdk_dynamodb::types::AttributeValue::{self, S};
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ReturnValue, ScalarAttributeType, TableStatus,
};
use jiff::Timestamp;
use processor::{Result, Run};
use tracing::info;

use crate::components::aws::calls::{self, Failure};
use crate::components::input::kinesis::reader::{Position, Shard};

const KEY: &str = "ShardID";

/// One shard's row.
#[derive(Clone, Default)]
pub struct Lease {
    pub owner: Option<String>,
    /// As written, for the condition under which the lease is taken over.
    timeout: Option<String>,
    /// `Checkpoint`, or else `StartTime`, which Baker neither reads nor keeps.
    pub position: Option<Position>,
    /// A worker that asks the owner for the shard.
    pub claimant: Option<String>,
}

impl Lease {
    fn of_item(item: &HashMap<String, AttributeValue>) -> Lease {
        let text = |name| item.get(name).and_then(|value| value.as_s().ok()).filter(|text| !text.is_empty()).cloned();
        Lease {
            owner: text("AssignedTo"),
            timeout: text("LeaseTimeout"),
            position: text("Checkpoint").or_else(|| text("StartTime")).as_deref().map(Position::parse),
            claimant: text("ClaimRequest"),
        }
    }

    /// The owner, unless the lease has expired.
    pub fn holder(&self) -> Option<&str> {
        let timeout: Timestamp = self.timeout.as_ref()?.parse().ok()?;
        self.owner.as_deref().filter(|_| timeout > Timestamp::now())
    }

    pub fn has_ended(&self) -> bool {
        self.position == Some(Position::End)
    }
}

/// What becomes of a lease when its owner writes it.
pub enum Next {
    Keep,
    Release,
    HandTo(String),
}

/// The row after a write, or `None` if another worker had changed it.
pub type Written = Result<Option<Lease>, Failure>;

pub struct Table {
    pub client: Client,
    pub name: String,
    /// This worker.
    pub me: String,
    pub duration: Duration,
}

impl Table {
    /// Creates the table if it is missing, and checks that it is a lease table.
    pub fn prepare(&self, run: &Run) -> Result<()> {
        let describe = || calls::once(self.client.describe_table().table_name(&self.name).send());
        if describe().is_err_and(|failure| failure.is("ResourceNotFoundException")) {
            let key = KeySchemaElement::builder().attribute_name(KEY).key_type(KeyType::Hash).build()?;
            let kind =
                AttributeDefinition::builder().attribute_name(KEY).attribute_type(ScalarAttributeType::S).build()?;
            let create = self.client.create_table().table_name(&self.name).billing_mode(BillingMode::PayPerRequest);
            match calls::once(create.key_schema(key).attribute_definitions(kind).send()) {
                Ok(_) => info!("created the lease table {}", self.name),
                Err(failure) if failure.is("ResourceInUseException") => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        loop {
            let table = describe()?.table.context("it has no description")?;
            let keys = table.key_schema().iter().map(|key| key.attribute_name());
            ensure!(keys.eq([KEY]), "its key is not {KEY}, so it is no lease table; choose another AppName");
            if table.table_status != Some(TableStatus::Creating) || !run.sleep(Duration::from_millis(250)) {
                return Ok(());
            }
        }
    }

    /// Every row, by shard.
    pub async fn scan(&self) -> Result<HashMap<String, Lease>, Failure> {
        let scan = self.client.scan().table_name(&self.name).consistent_read(true);
        let items = scan.into_paginator().items().send().try_collect().await?;
        Ok(items.iter().filter_map(|item| Some((item.get(KEY)?.as_s().ok()?.clone(), Lease::of_item(item)))).collect())
    }

    /// Gives a shard its first position, unless another worker has.
    pub async fn begin(&self, shard: &str, position: &Position) -> Written {
        let update = self.update(shard, &[(":position", &position.to_string())]);
        let update = update.update_expression(format!("SET {} = :position", attribute(position)));
        send(update.condition_expression("attribute_not_exists(Checkpoint) AND attribute_not_exists(StartTime)")).await
    }

    /// Takes a lease that is still as it was seen.
    pub async fn take(&self, shard: &Shard, seen: &Lease) -> Written {
        let oldest = Position::OLDEST.to_string();
        let mut update =
            self.update(&shard.id, &[(":me", &self.me), (":timeout", &self.timeout()), (":oldest", &oldest)]);
        let mut set =
            "AssignedTo = :me, LeaseTimeout = :timeout, StartTime = if_not_exists(StartTime, :oldest)".to_owned();
        if let Some(parent) = shard.parents.first() {
            set += ", ParentShardId = :parent";
            update = update.expression_attribute_values(":parent", S(parent.clone()));
        }
        let update = match (&seen.owner, &seen.timeout) {
            (Some(owner), Some(timeout)) => update
                .condition_expression("AssignedTo = :owner AND LeaseTimeout = :seen")
                .expression_attribute_values(":owner", S(owner.clone()))
                .expression_attribute_values(":seen", S(timeout.clone())),
            _ => update.condition_expression("attribute_not_exists(AssignedTo) OR attribute_not_exists(LeaseTimeout)"),
        };
        send(update.update_expression(format!("SET {set} REMOVE ClaimRequest"))).await
    }

    /// Asks a lease's owner to hand it over.
    pub async fn claim(&self, shard: &str, owner: &str) -> Written {
        let update =
            self.update(shard, &[(":me", &self.me), (":owner", owner)]).update_expression("SET ClaimRequest = :me");
        send(update.condition_expression("AssignedTo = :owner AND attribute_not_exists(ClaimRequest)")).await
    }

    /// Writes a lease of this worker's.
    pub async fn write(&self, shard: &str, position: &Position, next: &Next) -> Written {
        let values = [(":me", &*self.me), (":timeout", &self.timeout()), (":position", &position.to_string())];
        let mut update = self.update(shard, &values);
        let mut expression = format!("SET LeaseTimeout = :timeout, {} = :position", attribute(position));
        match next {
            Next::Keep => {}
            Next::Release => expression += " REMOVE AssignedTo, ClaimRequest",
            Next::HandTo(claimant) => {
                expression += ", AssignedTo = :next REMOVE ClaimRequest";
                update = update.expression_attribute_values(":next", S(claimant.clone()));
            }
        }
        send(update.update_expression(expression).condition_expression("AssignedTo = :me")).await
    }

    /// Removes the row of a shard that has expired.
    pub async fn remove(&self, shard: &str) -> Result<(), Failure> {
        self.client.delete_item().table_name(&self.name).key(KEY, S(shard.into())).send().await?;
        Ok(())
    }

    fn update(&self, shard: &str, values: &[(&str, &str)]) -> Update {
        let values = values.iter().map(|&(name, text)| (name.into(), S(text.into()))).collect();
        let update = self.client.update_item().table_name(&self.name).key(KEY, S(shard.into()));
        update.set_expression_attribute_values(Some(values)).return_values(ReturnValue::AllNew)
    }

    /// In whole seconds, as Baker writes it, and rounded up.
    fn timeout(&self) -> String {
        format!("{:.0}", Timestamp::now() + self.duration + Duration::from_millis(999))
    }
}

/// Baker takes any `Checkpoint` for a sequence number or the end.
fn attribute(position: &Position) -> &'static str {
    if matches!(position, Position::Since(_)) { "StartTime" } else { "Checkpoint" }
}

async fn send(update: Update) -> Written {
    match update.send().await.map_err(Failure::from) {
        Ok(reply) => Ok(reply.attributes.as_ref().map(Lease::of_item)),
        Err(failure) if failure.is("ConditionalCheckFailedException") => Ok(None),
        Err(failure) => Err(failure),
    }
}
