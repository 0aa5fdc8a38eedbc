//! Every directive that has an effect. To add one, add a row here and delete its line, if it has
//! one, from `ignored.txt` or `unsupported.txt`.
//!
//! A server row reads `"name|alias" => field: type = default, kind, modifiers;` and becomes a field
//! of [`Config`]. A shard row names a field of [`shard::Settings`], takes its default from there,
//! and also has a `shard.N.` form. The doc comment is the text of `--help` and of the manual.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use shard::observe::Class;
use shard::{MAX_SHARDS, Policy};
use strum::VariantArray;

use super::budget::Lending;
use super::cluster::{MetricNames, SlotMetrics};
use super::directive::{Directive, directives, field};
use super::durability::{
    DisklessLoad, FileName, HostAndPort, Master, SaveRule, SaveRules, ShutdownTerms, ShutdownWords,
    SyncPolicy, VersionCheck,
};
use super::kinds::{
    Bytes, Choice, Clamped, Directory, File, Host, Integer, Kind, MB, MemoryOrPercent, Mode,
    OrAuto, Phrase, Text, YesNo, ZeroIsNone,
};
use super::machine::{Machine, default_shards};
use super::notifications::EventClasses;
use super::process::{CpuList, Facility, OomAdjustment, OomScores};
use super::renames::RenamePairs;
use super::title::{DEFAULT_TEMPLATE, TitleTemplate};
use super::tls::{ClientAuth, UserField};
use super::topology::EndpointType;
use super::users::NewChannels;
use super::values::{
    Addresses, Amount, BindAddress, LogLevel, OutputLimits, PerClientClass, Percentiles,
};
use crate::catalog::Renames;

const INT_MAX: i64 = i32::MAX as i64;

directives! {
    server(machine) {
        /// Addresses to listen on. `*` and `::*` mean all; one marked `-` may be unavailable.
        "bind" => pub bind: Vec<BindAddress> = BindAddress::loopback(), Addresses, start_up_only();
        /// The TCP port; 0 turns TCP off.
        "port" => pub port: u16 = 6379, Integer(0, 65_535), start_up_only();
        /// Shard N also listens on this port plus N; 0 gives shards no ports.
        "shard-base-port" => pub(super) shard_base_port: u16 = 0, Integer(0, 65_535),
            start_up_only();
        /// The HTTP port for `/metrics` and `/healthz`; 0 for none.
        "metrics-port" => pub metrics_port: u16 = 0, Integer(0, 65_535), start_up_only();
        /// A Unix socket to listen on as well; empty for none.
        "unixsocket" => pub unixsocket: Option<PathBuf> = None, File, start_up_only();
        /// The Unix socket's permissions; 0 leaves them to the umask.
        "unixsocketperm" => pub unixsocketperm: u32 = 0, Mode, start_up_only();
        /// The Unix socket's group; empty for the server's own.
        "unixsocketgroup" => pub unixsocket_group: Vec<u8> = Vec::new(), Phrase, start_up_only();
        /// Connections that may wait to be accepted.
        "tcp-backlog" => pub tcp_backlog: u32 = 511, Integer(0, INT_MAX), start_up_only();
        /// Seconds of silence before a connection is probed; 0 never probes.
        "tcp-keepalive" => pub tcp_keepalive: u32 = 300, Integer(0, INT_MAX);
        /// Serve only loopback clients while there is no password.
        "protected-mode" => pub protected_mode: bool = true, YesNo;
        /// The password for `AUTH`; empty for none.
        "requirepass" => pub(super) requirepass: Vec<u8> = Vec::new(), Text;
        /// A file that holds it instead. A reload reads it again.
        "requirepass-file" => pub(super) requirepass_file: Option<PathBuf> = None, File, protected();
        /// The file that holds the users; empty for none.
        "aclfile" => pub aclfile: Option<PathBuf> = None, File, start_up_only();
        /// The channels that a new user starts with.
        "acl-pubsub-default" => pub(super) new_channels: NewChannels = NewChannels::ResetChannels,
            Choice(NewChannels::VARIANTS);
        /// Gives a command another name, or with `""` disables it. It may be repeated.
        "rename-command" => pub renames: Renames = Renames::default(), RenamePairs, start_up_only();
        /// Denials that `ACL LOG` keeps.
        "acllog-max-len" => pub acllog_max_len: usize = 128, Integer(0, i64::MAX);

        /// The port for TLS; 0 for none.
        "tls-port" => pub tls_port: u16 = 0, Integer(0, 65_535), start_up_only();
        /// The server's certificate chain, in PEM.
        "tls-cert-file" => pub(super) tls_cert_file: Option<PathBuf> = None, File;
        /// The server's private key, in PEM.
        "tls-key-file" => pub(super) tls_key_file: Option<PathBuf> = None, File;
        /// Its passphrase, if it is encrypted.
        "tls-key-file-pass" => pub(super) tls_key_passphrase: Vec<u8> = Vec::new(), Phrase;
        /// A file that holds the passphrase instead.
        "tls-key-file-pass-file" => pub(super) tls_key_passphrase_file: Option<PathBuf> = None, File, protected();
        /// The authorities that sign clients' certificates.
        "tls-ca-cert-file" => pub(super) tls_ca_cert_file: Option<PathBuf> = None, File;
        /// A directory of more such files.
        "tls-ca-cert-dir" => pub(super) tls_ca_cert_dir: Option<PathBuf> = None, File;
        /// Whether clients must show a certificate.
        "tls-auth-clients" => pub(super) tls_auth_clients: ClientAuth = ClientAuth::Yes,
            Choice(ClientAuth::VARIANTS);
        /// The field of a client's certificate that names the user to log it in as.
        "tls-auth-clients-user" => pub tls_user_field: UserField = UserField::Off,
            Choice(UserField::VARIANTS);
        /// The versions on offer, in one quoted value; empty for `TLSv1.2 TLSv1.3`.
        "tls-protocols" => pub(super) tls_protocols: Vec<u8> = Vec::new(), Text;
        /// The suites for TLS 1.2, as an OpenSSL cipher string; empty for all.
        "tls-ciphers" => pub(super) tls12_ciphers: Vec<u8> = Vec::new(), Phrase;
        /// The suites for TLS 1.3, separated by colons; empty for all.
        "tls-ciphersuites" => pub(super) tls13_ciphers: Vec<u8> = Vec::new(), Phrase;
        /// Choose a suite by the order of those lists, and not by the client's.
        "tls-prefer-server-ciphers" => pub(super) tls_prefers_own_ciphers: bool = false, YesNo;
        /// Let clients resume their sessions.
        "tls-session-caching" => pub(super) tls_caches_sessions: bool = true, YesNo;
        /// Seconds for which a session can be resumed.
        "tls-session-cache-timeout" => pub(super) tls_session_seconds: u64 = 300, Integer(0, INT_MAX);
        /// A replica reaches its master over TLS.
        "tls-replication" => pub(super) tls_replication: bool = false, YesNo;
        /// The certificate chain that it shows there; empty for `tls-cert-file`.
        "tls-client-cert-file" => pub(super) tls_client_cert_file: Option<PathBuf> = None, File;
        /// Its private key.
        "tls-client-key-file" => pub(super) tls_client_key_file: Option<PathBuf> = None, File;
        /// That key's passphrase, if it is encrypted.
        "tls-client-key-file-pass" => pub(super) tls_client_key_passphrase: Vec<u8> = Vec::new(), Phrase;
        /// A file that holds that passphrase instead.
        "tls-client-key-file-pass-file" => pub(super) tls_client_key_passphrase_file: Option<PathBuf> = None, File,
            protected();

        /// Shards, each with its own thread.
        "shards" => pub shards: usize = default_shards(machine.cpus), Integer(1, MAX_SHARDS as i64),
            default_is("the CPUs, at most 16");
        /// Pin each shard's thread to a CPU, unless a quota gives less time than the allowed CPUs have.
        "pin-shards" => pub pin_shards: bool = true, YesNo, start_up_only();
        /// The CPUs that all threads keep to; empty for those that the process was given.
        "server-cpulist|server_cpulist" => pub cpu_list: BTreeSet<usize> = BTreeSet::new(), CpuList,
            start_up_only();
        /// Databases that `SELECT` can choose from.
        "databases" => pub databases: usize = 16, Integer(1, 65_536), start_up_only();

        /// Act as a Redis Cluster with a master for each shard, on `port` and the ports after it.
        "cluster-enabled" => pub cluster_enabled: bool = false, YesNo, start_up_only();
        /// The host that cluster clients are sent to; empty for the address that they reached.
        "cluster-announce-ip" => pub cluster_announce_ip: String = String::new(), Host;
        /// A host name that cluster clients are told as well; empty for none.
        "cluster-announce-hostname" => pub cluster_hostname: String = String::new(), Host;
        /// Which of the two they are sent to, or neither, so that they keep the host that they use.
        "cluster-preferred-endpoint-type" => pub cluster_endpoint_type: EndpointType = EndpointType::Ip,
            Choice(EndpointType::VARIANTS);
        /// The port that cluster clients are sent to for node 0, which the others follow; 0 for `port`.
        "cluster-announce-port" => pub(super) cluster_announce_port: u16 = 0, Integer(0, 65_535);
        /// The file in `dir` that keeps a cluster's layout, once that has changed; empty for none.
        "cluster-config-file" => pub cluster_config_file: Option<PathBuf> = Some("nodes.conf".into()), File,
            start_up_only();
        /// While any slot has no node that is up, refuse the keys of every slot.
        "cluster-require-full-coverage" => pub cluster_requires_full_coverage: bool = true, YesNo;
        /// Serve reads while the cluster is down.
        "cluster-allow-reads-when-down" => pub cluster_reads_when_down: bool = false, YesNo;
        /// Serve shard channels while the cluster is down.
        "cluster-allow-pubsubshard-when-down" => pub cluster_channels_when_down: bool = true, YesNo;
        /// What `CLUSTER SLOT-STATS` tells besides key counts. `cpu` and `net` slow every command.
        "cluster-slot-stats-enabled" => pub slot_metrics: SlotMetrics = SlotMetrics::empty(),
            MetricNames;

        /// The zone that `INFO` and `HELLO` report, for clients that prefer a near replica; empty for none.
        "availability-zone" => pub availability_zone: Vec<u8> = Vec::new(), Phrase;

        /// Clients that may be connected at once, as far as the limit on open files allows.
        "maxclients" => pub(super) wanted_clients: usize = 10_000, Integer(1, u32::MAX as i64);
        /// Seconds after which an idle client is closed; 0 never closes one.
        "timeout" => pub timeout: u64 = 0, Integer(0, INT_MAX);
        /// The longest argument of a request.
        "proto-max-bulk-len" => pub proto_max_bulk_len: u64 = 512 * MB, Bytes(MB);
        /// Input that one client may have waiting before it is closed.
        "client-query-buffer-limit" => pub client_query_buffer_limit: u64 = 1024 * MB, Bytes(MB);
        /// Unread replies at which a client is closed: at once, or after some seconds; 0 is no limit.
        "client-output-buffer-limit" => pub output_limits: OutputLimits = OutputLimits::default(),
            PerClientClass;
        /// Memory for all clients' buffers, or a percentage of `maxmemory`; 0 is no limit.
        "maxmemory-clients" => pub(super) client_memory: Option<Amount> = None,
            OrAuto(MemoryOrPercent);

        /// Which keyspace notifications are published.
        "notify-keyspace-events" => pub(super) notified: Class = Class::empty(), EventClasses;
        /// Keys remembered for `CLIENT TRACKING`, shared evenly among the shards; 0 is no limit.
        "tracking-table-max-keys" => pub(super) max_tracked_keys: usize = 1_000_000, Integer(0, i64::MAX);

        /// Microseconds from which a command goes into `SLOWLOG`; -1 for never.
        "slowlog-log-slower-than|commandlog-execution-slower-than" => pub slowlog_threshold_us: i64 = 10_000,
            Integer(-1, i64::MAX);
        /// Commands that `SLOWLOG` keeps.
        "slowlog-max-len|commandlog-slow-execution-max-len" => pub slowlog_max_len: usize = 128,
            Integer(0, i64::MAX);
        /// Arguments kept of each.
        "slowlog-entry-max-argc" => pub slowlog_max_args: usize = 32, Integer(2, INT_MAX);
        /// Bytes kept of each argument.
        "slowlog-entry-max-string-len" => pub slowlog_max_arg_bytes: usize = 128, Integer(1, i64::MAX);
        /// Milliseconds from which `LATENCY` records a pause; 0 for never.
        "latency-monitor-threshold" => pub latency_threshold_ms: u64 = 0, Integer(0, i64::MAX);
        /// Keep a histogram of each command's times.
        "latency-tracking" => pub latency_tracking: bool = true, YesNo;
        /// The percentiles in `INFO latencystats`.
        "latency-tracking-info-percentiles" => pub latency_percentiles: Vec<f64> = vec![50.0, 99.0, 99.9],
            Percentiles;

        /// Milliseconds after which a script makes the server answer `BUSY`, and can be killed; 0 never.
        "busy-reply-threshold|lua-time-limit" => pub busy_reply_threshold_ms: u64 = 5000,
            Integer(0, i64::MAX);
        /// Memory for each Lua interpreter, garbage included. At most 2 GB of it is used.
        "lua-memory-limit" => pub lua_memory_limit: u64 = 512 * MB, Bytes(MB);

        /// How much is logged.
        "loglevel" => pub loglevel: LogLevel = LogLevel::Notice, Choice(LogLevel::VARIANTS);
        /// The file to append the log to; empty for the console.
        "logfile" => pub logfile: Option<PathBuf> = None, File, start_up_only();
        /// Send the log to syslog as well.
        "syslog-enabled" => pub syslog_enabled: bool = false, YesNo, start_up_only();
        /// The name that it goes by there.
        "syslog-ident" => pub syslog_ident: Vec<u8> = b"redis".into(), Phrase, start_up_only();
        /// Its facility there.
        "syslog-facility" => pub syslog_facility: Facility = Facility::Local0, Choice(Facility::VARIANTS),
            start_up_only();
        /// The datagram socket that syslog listens on.
        "syslog-socket" => pub syslog_socket: Option<PathBuf> = Some("/dev/log".into()), File, start_up_only();
        /// Go into the background once it listens, unless systemd waits to be notified.
        "daemonize" => pub daemonize: bool = false, YesNo, start_up_only();
        /// Show `proc-title-template` in `ps`. Otherwise it shows the command line, less its passwords.
        "set-proc-title" => pub(super) sets_title: bool = true, YesNo, start_up_only();
        /// What `ps` shows.
        "proc-title-template" => pub(super) title_template: Vec<u8> = DEFAULT_TEMPLATE.into(), TitleTemplate,
            start_up_only();
        /// Start the log with a logo.
        "always-show-logo" => pub shows_logo: bool = false, YesNo, start_up_only();
        /// Adjust the process's OOM score, from the one that it started with or outright.
        "oom-score-adj" => pub oom_adjustment: OomAdjustment = OomAdjustment::No,
            Choice(OomAdjustment::VARIANTS);
        /// The adjustments for a master and for a replica. The third is for Redis's child processes.
        "oom-score-adj-values" => pub oom_scores: [i64; 3] = [0, 200, 800], OomScores;
        /// The file to write the process id to; empty for none.
        "pidfile" => pub pidfile: Option<PathBuf> = None, File, start_up_only();
        /// The directory that relative paths start from.
        "dir" => pub dir: PathBuf = machine.working_dir.clone(), Directory,
            protected(), default_is("the working directory");

        /// Save a snapshot after so many seconds, if there have been so many changes; empty for never.
        "save" => pub save_rules: Vec<SaveRule> = SaveRule::defaults(), SaveRules;
        /// Save a snapshot when the server stops, and remove the file once it has been loaded.
        "warm-restart" => pub warm_restart: bool = false, YesNo;
        /// The snapshot's name in `dir`.
        "dbfilename" => pub dbfilename: String = "dump.rdb".into(), FileName, protected();
        /// Compress long strings and small collections in snapshots, on the thread that writes them.
        "rdbcompression" => pub compresses_snapshots: bool = true, YesNo;
        /// Whether a snapshot from a newer server loads, as long as it has only known types.
        "rdb-version-check" => pub version_check: VersionCheck = VersionCheck::Relaxed, Choice(VersionCheck::VARIANTS);
        /// Refuse writes while `save` has rules and the last snapshot has failed.
        "stop-writes-on-bgsave-error" => pub stops_on_save_error: bool = true, YesNo;
        /// Log every write to the append-only file, and load that at start-up.
        "appendonly" => pub appendonly: bool = false, YesNo;
        /// When that file is synced to the disk.
        "appendfsync" => pub appendfsync: SyncPolicy = SyncPolicy::Everysec, Choice(SyncPolicy::VARIANTS);
        /// The directory in `dir` that holds its parts.
        "appenddirname" => pub appenddirname: String = "appendonlydir".into(), FileName, start_up_only();
        /// What the names of its parts start with.
        "appendfilename" => pub appendfilename: String = "appendonly.aof".into(), FileName, start_up_only();
        /// Cut off a last command that is not whole, instead of refusing to start.
        "aof-load-truncated" => pub loads_truncated_aof: bool = true, YesNo;
        /// Cut off the file from a garbled command on, if that loses no more than this.
        "aof-load-corrupt-tail-max-size" => pub max_corrupt_tail_bytes: u64 = 0, Bytes(0);
        /// Growth since its last rewrite, in percent, that starts another; 0 never does.
        "auto-aof-rewrite-percentage" => pub rewrite_percentage: u64 = 100, Integer(0, INT_MAX);
        /// The size below which it is not rewritten.
        "auto-aof-rewrite-min-size" => pub rewrite_min_bytes: u64 = 64 * MB, Bytes(0);
        /// Seconds that a stopping master waits for its replicas to catch up.
        "shutdown-timeout" => pub shutdown_timeout: u64 = 10, Integer(0, INT_MAX);
        /// The options of `SHUTDOWN` that `SIGTERM` stands for.
        "shutdown-on-sigterm" => pub on_sigterm: ShutdownTerms = ShutdownTerms::default(), ShutdownWords;
        /// The options of `SHUTDOWN` that `SIGINT` stands for.
        "shutdown-on-sigint" => pub on_sigint: ShutdownTerms = ShutdownTerms::default(), ShutdownWords;

        /// The master to follow. `REPLICAOF` changes it.
        "replicaof|slaveof" => pub master: Option<Master> = None, HostAndPort, start_up_only();
        /// The user to log in to the master as; empty for the default one.
        "masteruser|primaryuser" => pub master_user: Vec<u8> = Vec::new(), Text;
        /// That user's password; empty for none.
        "masterauth|primaryauth" => pub master_password: Vec<u8> = Vec::new(), Text;
        /// A file that holds it instead. A reload reads it again.
        "masterauth-file|primaryauth-file" => pub(super) master_password_file: Option<PathBuf> = None, File,
            protected();
        /// The address that a replica connects to its master from; empty for the system's choice.
        "bind-source-addr" => pub source_address: String = String::new(), Host;
        /// Whether a replica takes its master's snapshot without a file.
        "repl-diskless-load" => pub diskless_load: DisklessLoad = DisklessLoad::Disabled,
            Choice(DisklessLoad::VARIANTS);
        /// A replica refuses its clients' writes.
        "replica-read-only|slave-read-only" => pub replica_read_only: bool = true, YesNo;
        /// A replica that has lost its master still answers.
        "replica-serve-stale-data|slave-serve-stale-data" => pub serves_stale_data: bool = true, YesNo;
        /// A replica that cannot write its files goes on following its master. Otherwise it exits.
        "replica-ignore-disk-write-errors" => pub replica_ignores_disk_errors: bool = true, YesNo;
        /// Sentinel promotes the replica with the lowest number, and never one with 0.
        "replica-priority|slave-priority" => pub replica_priority: u32 = 100, Integer(0, INT_MAX);
        /// Sentinel tells its clients of this replica.
        "replica-announced" => pub replica_announced: bool = true, YesNo;
        /// The host that the master lists this replica under; empty for the one that it sees.
        "replica-announce-ip|slave-announce-ip" => pub replica_announce_ip: String = String::new(), Host;
        /// The port that it is listed under; 0 for its own.
        "replica-announce-port|slave-announce-port" => pub replica_announce_port: u16 = 0, Integer(0, 65_535);
        /// The latest writes that are kept for a replica that comes back.
        "repl-backlog-size" => pub backlog_bytes: u64 = MB, Bytes(1);
        /// Seconds without a replica after which a master stops keeping them; 0 for never.
        "repl-backlog-ttl" => pub backlog_ttl: u64 = 3600, Integer(0, INT_MAX);
        /// Seconds between a master's pings to its replicas.
        "repl-ping-replica-period|repl-ping-slave-period" => pub ping_period: u64 = 10, Integer(1, INT_MAX);
        /// Seconds of silence after which either end drops a replication link.
        "repl-timeout" => pub repl_timeout: u64 = 60, Integer(1, INT_MAX);
        /// A master that another server's keys are copied to neither expires nor evicts any.
        "import-mode" => pub import_mode: bool = false, YesNo;
        /// A master with fewer replicas than this refuses writes.
        "min-replicas-to-write|min-slaves-to-write" => pub min_replicas: usize = 0, Integer(0, INT_MAX);
        /// Seconds of silence after which a replica no longer counts for that; 0 turns the check off.
        "min-replicas-max-lag|min-slaves-max-lag" => pub min_replicas_max_lag: u64 = 10, Integer(0, INT_MAX);

        /// Which shards lend memory to each other: `auto` leaves out nodes and shards with their own settings.
        "shard-rebalance" => pub(super) lending: Lending = Lending::Auto, Choice(Lending::VARIANTS);
        /// Memory for all keys, or a percentage of the cgroup limit or RAM; 0 is no limit.
        "maxmemory" => pub(super) total: Amount = Amount::Bytes(0), MemoryOrPercent,
            per_shard(field!(maxmemory, ZeroIsNone(Bytes(0))));
    }
    shard {
        /// Which keys a full shard evicts.
        "maxmemory-policy" => policy, Choice(Policy::ALL);
        /// Estimate the hit ratio under other limits and policies, for `SHARD FORECAST`.
        "maxmemory-forecast" => forecast, YesNo;
        /// Note what happens to keys, for `SHARD HOTKEYS`, `PREFIXES` and `WHY`.
        "explain-keys" => explains, YesNo;
        /// Compress cold values before evicting any. Sizes and timing then tell about contents.
        "compression" => compresses, YesNo;
        /// A replica leaves eviction to its master, and so may pass its own limit.
        "replica-ignore-maxmemory|slave-ignore-maxmemory" => replica_ignores_limit, YesNo;
        /// Keys examined for each eviction.
        "maxmemory-samples" => samples, Integer(1, 64);
        /// How slowly a key's LFU counter grows with its hits.
        "lfu-log-factor" => lfu_log_factor, Integer(0, INT_MAX);
        /// Idle minutes that take one off a key's LFU counter; 0 never does.
        "lfu-decay-time" => lfu_decay_minutes, Integer(0, INT_MAX);
        /// Expiry cycles a second.
        "hz" => hz, Clamped(1, 500);
        /// How much time an expiry cycle may take.
        "active-expire-effort" => active_expire_effort, Integer(1, 10);
        /// Entries in a node of a stream, the unit of approximate trimming; 0 is no limit.
        "stream-node-max-entries" => stream_node.entries, Integer(0, i64::MAX);
        /// Bytes in such a node; 0, or more than 1 MB, means 1 MB.
        "stream-node-max-bytes" => stream_node.bytes, Bytes(0);
        /// Free large evicted values on another thread.
        "lazyfree-lazy-eviction" => lazyfree.eviction, YesNo;
        /// Free large expired values on another thread.
        "lazyfree-lazy-expire" => lazyfree.expire, YesNo;
        /// Free large overwritten values on another thread.
        "lazyfree-lazy-server-del" => lazyfree.server_del, YesNo;
        /// Make `DEL` work like `UNLINK`.
        "lazyfree-lazy-user-del" => lazyfree.user_del, YesNo;
        /// Make `FLUSHDB` and `FLUSHALL` default to `ASYNC`.
        "lazyfree-lazy-user-flush" => lazyfree.user_flush, YesNo;
    }
}
