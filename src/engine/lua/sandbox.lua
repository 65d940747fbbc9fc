-- Builds the world that scripts see. Each shared table is hidden behind an empty stand-in that
-- refuses writes, and the functions that ignore metatables are taught about stand-ins.

local native = ...
local next, pairs, pcall, rawget, select = next, pairs, pcall, rawget, select
local setmetatable, tostring, type, concat = setmetatable, tostring, type, table.concat
local helpers = native.sandbox
local fail, compile, guard_write = helpers.fail, helpers.compile, helpers.guard_write

local function copy(from, into)
  for name, value in pairs(from) do into[name] = value end
  return into
end

local hidden = {}

local function refuse_write() fail("Attempt to modify a readonly table") end

-- The first element marks a stand-in for `guard_write`.
local function seal(contents, shown_metatable)
  local metatable = {
    helpers.null, __index = contents, __newindex = refuse_write, __metatable = shown_metatable,
  }
  local stand_in = setmetatable({}, metatable)
  hidden[stand_in] = contents
  return stand_in, metatable
end

local nothing = seal({}, false)

local function strict(contents)
  return setmetatable(contents, { __index = function(_, name)
    fail("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'")
  end })
end

local globals = {
  _VERSION = _VERSION, assert = assert, error = error,
  gcinfo = gcinfo, getmetatable = getmetatable, ipairs = ipairs, rawequal = rawequal,
  select = select, tonumber = tonumber, tostring = tostring, type = type,
  unpack = helpers.guard_range(unpack),
  rawset = guard_write(rawset), setmetatable = guard_write(setmetatable), loadstring = compile,
}
table.insert = guard_write(table.insert)
-- Each coroutine counts its instructions anew, so many short ones would never be checked on.
coroutine.create = helpers.guard_poll(coroutine.create)
coroutine.wrap = helpers.guard_poll(coroutine.wrap)

-- The collector's settings would outlast the script, and leave later ones without memory.
local collectgarbage, fixed_settings = collectgarbage, { stop = 0, setpause = 200, setstepmul = 200 }
function globals.collectgarbage(option, size)
  return fixed_settings[type(option) == "string" and option:match("^%Z*")] or collectgarbage(option, size)
end

function globals.rawget(source, key) return rawget(hidden[source] or source, key) end

local function sealed_next(source, key) return next(hidden[source] or source, key) end
globals.next = sealed_next

function globals.pairs(source)
  if hidden[source] then return sealed_next, source, nil end
  if type(source) ~= "table" then
    fail("bad argument #1 to 'pairs' (table expected, got " .. type(source) .. ")")
  end
  return pairs(source)
end

-- A command's error is caught as its text.
local function caught(succeeded, ...)
  if not succeeded and type((...)) == "table" and type(rawget(..., "err")) == "string" then
    return false, rawget(..., "err")
  end
  return succeeded, ...
end

function globals.pcall(...) return caught(pcall(...)) end

-- Lua's own runs the handler where nothing could interrupt it.
local function handled(handler, succeeded, ...)
  if succeeded then return true, ... end
  return false, (select(2, pcall(handler, (...))))
end

function globals.xpcall(body, handler) return handled(handler, pcall(body)) end

function globals.load(read_piece)
  local pieces = {}
  for piece in read_piece do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return compile(concat(pieces))
end

for _, name in pairs({ "find", "match", "gmatch", "gfind", "gsub" }) do
  string[name] = helpers.guard_pattern(string[name])
end
getmetatable("").__metatable = seal({ __index = seal(string, nothing) }, nothing)

local constants = copy(native.constants, {
  LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
})
local api = copy(native.redis, copy(constants, {
  REPL_NONE = 0, REPL_AOF = 1, REPL_SLAVE = 2, REPL_REPLICA = 2, REPL_ALL = 3,
  replicate_commands = function() return true end,
  breakpoint = function() return false end,
  debug = function() end,
}))
native.cjson.null = helpers.null
native.cjson.new = function() return globals.cjson end

for name, library in pairs({
  redis = api, cjson = native.cjson, cmsgpack = native.cmsgpack, struct = native.struct,
  bit = native.bit, math = copy(native.math, math), string = string, table = table,
  coroutine = coroutine, os = { clock = os.clock },
}) do
  globals[name] = seal(library, nothing)
end
globals.server = globals.redis

local environment, environment_metatable = seal(strict(globals), nothing)
globals._G = environment
setfenv(0, environment)

-- While a library loads, it can only register functions and log.
local loading_api = seal(strict(copy(constants, {
  log = api.log, register_function = helpers.register_function,
})), nothing)
local loading_globals = strict({ redis = loading_api, server = loading_api })

return { globals = globals, lookup = environment_metatable, loading_globals = loading_globals }
