//! The sandbox, with a stand-in for the server.

mod libraries;
mod limits;
mod sandbox;
mod session;
mod stack;
