//! `metrics-port`: `/metrics` for Prometheus, and `/healthz`.
//!
//! One thread serves both. Each answer comes from a fresh overview, which has passed through every
//! shard thread and every shard, so a server that answers is one that works.

mod families;
mod http;
mod latency;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::TcpListener;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use shard::Report;
use socket2::Socket;

use self::families::Families;
use self::http::{HttpServer, Response};
use self::latency::Latencies;
use super::acceptor::is_kept_out;
use crate::base::{Answers, spawn};
use crate::net::Address;
use crate::overview::Overview;
use crate::server::Server;

const PATIENCE: Duration = Duration::from_secs(2);

pub fn start(server: &'static Server, sockets: Vec<Socket>) -> io::Result<()> {
    if sockets.is_empty() {
        return Ok(());
    }
    let listeners = sockets.into_iter().map(|socket| TcpListener::from_std(socket.into()));
    let http = HttpServer::new(listeners.collect())?;
    let mut pages = Pages { server, overdue: None };
    spawn("metrics", move || http.run(|peer, path: &str| pages.respond(peer, path)));
    Ok(())
}

struct Pages {
    server: &'static Server,
    /// While this is out, no other is asked for, so that requests cannot pile up on a stuck shard.
    overdue: Option<Answers<Report>>,
}

impl Pages {
    fn respond(&mut self, peer: SocketAddr, path: &str) -> Response {
        if is_kept_out(&Address::Tcp(peer), &self.server.config()) {
            return Response::text("403 Forbidden", "protected-mode allows only loopback clients");
        }
        let page = match path {
            "/metrics" => metrics,
            "/healthz" => |_| Response::text("200 OK", "ok"),
            _ => return Response::text("404 Not Found", "try /metrics or /healthz"),
        };
        let stuck = || Response::text("503 Service Unavailable", "a shard is not answering");
        self.overview().map_or_else(stuck, page)
    }

    fn overview(&mut self) -> Option<Overview> {
        if let Some(overdue) = &mut self.overdue {
            overdue.wait_for(Duration::ZERO)?;
        }
        let mut pending = Overview::request(self.server);
        let overview =
            pending.wait_for(PATIENCE).map(|reports| Overview::new(self.server, reports.to_vec()));
        self.overdue = overview.is_none().then_some(pending);
        overview
    }
}

fn metrics(overview: Overview) -> Response {
    let mut registry = Registry::with_prefix("slotcache");
    let commands = overview.command_stats.commands();
    registry.register_collector(Box::new(Families::of(&overview, &commands)));
    registry.register_collector(Box::new(Latencies::of(&commands)));
    let mut body = String::new();
    prometheus_text::encode(&mut body, &registry).expect("writing to a string cannot fail");
    Response { status: "200 OK", content_type: prometheus_text::CONTENT_TYPE, body }
}
