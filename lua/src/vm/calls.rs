//! Compiling and calling Lua code, and being called by it.

use std::ffi::{CStr, c_int};
use std::ptr::NonNull;

use mlua_sys as ffi;

use super::{ERROR_HANDLER, Host, Native, Outcome, Raise, Slot, Stack, Value};

impl Stack<'_> {
    /// Compiles `source` and pushes the function. Bytecode is refused, since Lua does not verify it.
    pub fn compile(&mut self, source: &[u8], name: &CStr) -> Result<(), String> {
        if source.starts_with(&ffi::LUA_SIGNATURE[..1]) {
            return Err("attempt to load a binary chunk".into());
        }
        let slot = self.next_slot();
        // The parser holds strings that the collector does not know of.
        lua!(self.lua_gc(ffi::LUA_GCSTOP, 0));
        let status = self.in_lua(|stack| {
            lua!(stack.luaL_loadbuffer(source.as_ptr().cast(), source.len(), name.as_ptr()))
        });
        lua!(self.lua_gc(ffi::LUA_GCRESTART, 0));
        let Value::String(message) = self.get(slot) else { return Ok(()) };
        debug_assert_ne!(status, ffi::LUA_OK);
        let message = String::from_utf8_lossy(message).into_owned();
        self.pop();
        Err(message)
    }

    /// From outside Lua, calls the function in `slot` with what is above it, and leaves its result
    /// or its error there. A failure comes with its place in the code, if that is known.
    #[inline]
    pub fn run(&mut self, slot: Slot, host: &mut dyn Host) -> Result<(), Option<String>> {
        assert!(self.pinned == ERROR_HANDLER);
        self.assert_changeable(slot);
        self.shared.error_place.set(None);
        // SAFETY: only the lifetime changes, and the pointer is withdrawn before this returns.
        let host = unsafe {
            std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host + 'static>>(host.into())
        };
        self.shared.host.set(Some(host));
        let arguments = self.top() - slot;
        let status = self.in_lua(|stack| lua!(stack.lua_pcall(arguments, 1, ERROR_HANDLER)));
        self.shared.host.set(None);
        if status == ffi::LUA_OK { Ok(()) } else { Err(self.shared.error_place.take()) }
    }

    /// From a native, calls the function in `slot` with what is above it, and leaves its results
    /// there, or one error. Returns whether the call succeeded.
    #[inline]
    pub fn try_call(&mut self, slot: Slot, one_result: bool) -> bool {
        self.assert_changeable(slot);
        let (arguments, results) =
            (self.top() - slot, if one_result { 1 } else { ffi::LUA_MULTRET });
        let status = self.in_lua(|stack| lua!(stack.lua_pcall(arguments, results, 0)));
        self.room = self.room.max(self.top());
        status == ffi::LUA_OK
    }

    /// For `pcall`: inserts `true` in the first slot, and unpins the arguments so that they can be
    /// called and replaced by results.
    pub fn unpin_after_true(&mut self) {
        assert!(!self.has_lent_arguments.get() && !self.is_walking());
        self.push_boolean(true);
        lua!(self.lua_insert(1));
        (self.pinned, self.floor) = (0, 0);
    }

    /// Has the collector's settings restored when the run ends.
    pub fn note_tuned_collector(&self) {
        self.shared.has_tuned_collector.set(true);
    }

    /// Gives `work` the host of the current run. It must not call Lua code.
    #[inline]
    pub fn host<R>(&mut self, work: impl FnOnce(&mut dyn Host, &mut Self) -> R) -> R {
        let mut host = self.shared.host.take().expect("a host runs no Lua code");
        // SAFETY: `run` borrows the host for as long as code runs, and it was just taken out.
        let result = work(unsafe { host.as_mut() }, self);
        self.shared.host.set(Some(host));
        result
    }

    /// Lets the host end the run.
    pub fn checkpoint(&mut self) -> Outcome {
        self.host(|host, _| host.checkpoint())
    }

    /// Runs a native. Returns the number of its results, or `None` with its error on top.
    #[inline]
    #[allow(improper_ctypes_definitions, reason = "the ABI is there to abort on a panic")]
    pub(super) extern "C" fn serve(&mut self, native: Native) -> Option<c_int> {
        let could_refuse = self.shared.may_refuse.replace(false);
        let outcome = native(self).and_then(|()| {
            let is_over = self.shared.heap_bytes.get() > self.max_heap_bytes();
            if is_over { Err(Raise::NO_MEMORY) } else { Ok(self.top() - self.pinned) }
        });
        let results = outcome.map_err(|raise| self.push_error(raise)).ok();
        self.shared.may_refuse.set(could_refuse);
        results
    }

    #[cold]
    fn push_error(&mut self, raise: Raise) {
        match raise {
            Raise::Caught => self.settle(self.pinned + 1),
            _ => self.truncate(self.pinned),
        }
        match raise {
            Raise::Caught => {}
            Raise::Reply(text) => self.push_wrapped("err", &*text),
            Raise::Message(text) => self.push_message(&text),
            Raise::Argument(slot, why) => {
                let (name, is_method) = self.called_name();
                let number = slot - Slot::from(is_method);
                self.push_message(&format!("bad argument #{number} to '{name}' ({why})"));
            }
        }
    }

    fn push_message(&mut self, text: &str) {
        lua!(self.luaL_where(1));
        self.push_string(text);
        lua!(self.lua_concat(2));
    }

    /// What the script called the running native, and whether it did so as `value:name()`.
    fn called_name(&self) -> (String, bool) {
        // SAFETY: the record is plain data. Once filled, it points at terminated strings, of which
        // only the name may be missing, and which last as long as the caller runs.
        unsafe {
            let mut frame: ffi::lua_Debug = std::mem::zeroed();
            if ffi::lua_getstack(self.state, 0, &mut frame) == 0
                || ffi::lua_getinfo(self.state, c"n".as_ptr(), &mut frame) == 0
                || frame.name.is_null()
            {
                return ("?".into(), false);
            }
            let name = CStr::from_ptr(frame.name).to_string_lossy().into_owned();
            (name, CStr::from_ptr(frame.namewhat) == c"method")
        }
    }

    /// Enforces the memory limit while `protected` runs, which must catch Lua's errors.
    #[inline]
    fn in_lua(&mut self, protected: impl FnOnce(&Self) -> c_int) -> c_int {
        self.shared.may_refuse.set(true);
        let status = protected(self);
        self.shared.may_refuse.set(false);
        status
    }
}
