//! Drives the real program, with real servers where it needs them.

mod engine;
mod filters;
mod formats;
mod manual;
mod network;
mod program;
mod projects;
mod queues;
mod servers;
mod sql;
mod stores;
