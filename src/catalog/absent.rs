//! What Redis 8.8 and Valkey 9.1 have and slotcache lacks. Configs that were written for them name
//! these, usually to forbid them, and must still load.

const COMMANDS: &str = "\
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset \
    arnext arop arring arscan arseek arset client|capa cluster|cancelslotmigrations \
    cluster|flushslot cluster|getslotmigrations cluster|migrateslots \
    cluster|syncslots clusterscan commandlog debug hotkeys increx module|load \
    module|loadex module|unload pfdebug pfselftest script|debug script|show trimslots \
    vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim \
    xackdel xcfgset xdelex xidmprecord xnack";

/// How the commands of the modules that come with Redis start.
const MODULE_PREFIXES: &str = "bf. cf. cms. ft. json. tdigest. topk. ts.";

const CATEGORIES: &str = "array bloom cms cuckoo json search tdigest timeseries topk";

/// For a command or a `container|subcommand` in lower case, which the catalog does not have.
pub fn is_absent(name: &str) -> bool {
    COMMANDS.split(' ').any(|absent| absent == name)
        || MODULE_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}

pub fn is_absent_category(name: &str) -> bool {
    CATEGORIES.split(' ').any(|absent| absent == name)
}
