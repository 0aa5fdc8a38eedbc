//! Libraries of functions, and the interpreter that they live in.

mod loading;

use std::borrow::Cow;
use std::collections::BTreeMap;

use ahash::{AHashMap, AHashSet};
use lua::{Handle, Sandbox};
use shard::command::{Error, Result};
use shard::rdb::file::{Item, read_item};
use shard::rdb::{Limit, payload};

use self::loading::{Draft, LibraryVm, parse_header};
use super::Buffers;
use super::flags::ScriptFlags;

/// What becomes of the libraries already there when others are added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// They stay, and a name in use is an error.
    Append,
    /// Those with the same names go.
    Replace,
    /// They all go.
    Flush,
}

pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: ScriptFlags,
    library: String,
    pub callback: Handle,
}

pub struct Library {
    pub code: Vec<u8>,
    /// In lower case.
    function_names: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Functions {
    /// The interpreter, which is made for the first library.
    vm: Option<LibraryVm>,
    buffers: Buffers,
    libraries: BTreeMap<String, Library>,
    /// By their names in lower case.
    functions: AHashMap<Vec<u8>, Function>,
    code_bytes: u64,
}

impl Functions {
    pub fn library_name(code: &[u8]) -> Result<String> {
        parse_header(code).map(|(name, _)| name)
    }

    /// The code of each library in a payload of `FUNCTION DUMP`.
    pub fn unpack(payload: &[u8], max_bytes: u64) -> Result<Vec<Cow<'_, [u8]>>> {
        let (version, mut body) = payload::open(payload)?;
        body.limit = Limit::about(max_bytes as usize);
        let (mut codes, mut unpacked_bytes) = (Vec::new(), 0);
        while !body.is_empty() {
            let Item::Library(code) = read_item(&mut body, version)? else {
                return Err(Error::fixed("ERR given type is not a function"));
            };
            unpacked_bytes += size_of_val(&code) + code.len();
            body.limit.check(unpacked_bytes)?;
            codes.push(code);
        }
        Ok(codes)
    }

    pub fn libraries(&self) -> impl Iterator<Item = (&String, &Library)> {
        self.libraries.iter()
    }

    pub fn of<'a>(&'a self, library: &'a Library) -> impl ExactSizeIterator<Item = &'a Function> {
        library.function_names.iter().map(|name| &self.functions[name])
    }

    /// A function by its name in any letter case, with what it needs to run.
    pub fn find(&mut self, name: &[u8]) -> Option<(&Function, &mut Sandbox, &mut Buffers)> {
        let functions = &self.functions;
        let function = functions.get(name).or_else(|| functions.get(&name.to_ascii_lowercase()))?;
        Some((function, &mut self.vm.as_mut()?.sandbox, &mut self.buffers))
    }

    /// Adds a library and returns its name.
    pub fn load(&mut self, code: &[u8], replace: bool, max_bytes: u64) -> Result<String> {
        let name = loading::parse_header(code)?.0;
        if !replace && self.libraries.contains_key(&name) {
            return Err(Error::new(format!("ERR Library '{name}' already exists")));
        }
        self.add(&[code], Policy::Replace, max_bytes).map(|()| name)
    }

    /// Adds all of the libraries or none.
    pub fn add(&mut self, codes: &[impl AsRef<[u8]>], policy: Policy, max_bytes: u64) -> Result {
        let vm = self.vm.get_or_insert_with(LibraryVm::new);
        let mut drafts = Vec::new();
        let built = codes.iter().try_for_each(|code| {
            vm.build(code.as_ref(), max_bytes).map(|draft| drafts.push(draft))
        });
        if let Err(error) = built.and_then(|()| self.check(&drafts, policy, max_bytes)) {
            self.discard(drafts.into_iter().flat_map(|draft| draft.functions));
            return Err(error);
        }
        let replaced: Vec<_> = match policy {
            Policy::Flush => self.libraries.keys().cloned().collect(),
            _ => drafts.iter().map(|draft| draft.name.clone()).collect(),
        };
        for name in replaced {
            self.delete(&name);
        }
        for Draft { name, code, functions } in drafts {
            self.code_bytes += code.len() as u64;
            let function_names: Vec<_> = functions.iter().map(Function::key).collect();
            self.functions.extend(function_names.iter().cloned().zip(functions));
            self.libraries.insert(name, Library { code, function_names });
        }
        Ok(())
    }

    /// Removes a library, and returns whether it existed.
    pub fn delete(&mut self, name: &str) -> bool {
        let Some(library) = self.libraries.remove(name) else { return false };
        self.code_bytes -= library.code.len() as u64;
        let removed = library.function_names.iter().filter_map(|name| self.functions.remove(name));
        let removed: Vec<_> = removed.collect();
        self.discard(removed);
        true
    }

    /// The numbers of libraries and of functions, and the size of the heap.
    pub(super) fn sizes(&self) -> (usize, usize, usize) {
        let heap_bytes = self.vm.as_ref().map_or(0, |of| of.sandbox.lua.heap_bytes());
        (self.libraries.len(), self.functions.len(), heap_bytes)
    }

    fn check(&self, drafts: &[Draft], policy: Policy, max_bytes: u64) -> Result {
        let exists = |what, name| Err(Error::new(format!("ERR {what} {name} already exists")));
        let mut names = AHashSet::new();
        for Draft { name, .. } in drafts {
            if !names.insert(name)
                || (policy == Policy::Append && self.libraries.contains_key(name))
            {
                return exists("Library", name);
            }
        }
        let stays = |library: &String| policy != Policy::Flush && !names.contains(library);
        let mut keys = AHashSet::new();
        for function in drafts.iter().flat_map(|draft| &draft.functions) {
            let key = function.key();
            if self.functions.get(&key).is_some_and(|old| stays(&old.library)) || !keys.insert(key)
            {
                return exists("Function", &function.name);
            }
        }
        let added: usize = drafts.iter().map(|draft| draft.code.len()).sum();
        if self.code_bytes + added as u64 > max_bytes {
            return Err(Error::fixed("OOM the libraries' code would exceed 'lua-memory-limit'."));
        }
        Ok(())
    }

    fn discard(&mut self, functions: impl IntoIterator<Item = Function>) {
        if let Some(vm) = &mut self.vm {
            vm.discard(functions);
        }
    }
}

impl Function {
    fn key(&self) -> Vec<u8> {
        self.name.to_ascii_lowercase().into_bytes()
    }
}
