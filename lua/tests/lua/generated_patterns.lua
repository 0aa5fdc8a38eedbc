-- Tries seeded patterns on seeded texts, and returns a digest of every result and error.
local seed = 1
local function below(limit)
  seed = seed * 16807 % 2147483647
  return seed % limit
end
local function spell(parts, most)
  local text = ''
  for _ = 1, below(most + 1) do text = text .. parts[below(#parts) + 1] end
  return text
end
local syntax = {
  'a', 'b', '1', ' ', '.', '%a', '%d', '%S', '[ab]', '[^a]', 'a*', 'b+', 'a-', '.-', '.*', '%w+',
  '%s*', '%d?', '[ab]-', '(a*)', '(.-)', '(%w+)', '(.)', '()', '(', ')', '%1', '%b()', '%f[%w]',
  '%f[%z]', '%f[^a]', '^', '$', '*', '[',
}
local letters = {'a', 'a', 'b', '1', ' ', '(', ')', '\0'}
local function all_matches(text, pattern)
  local all = ''
  for first, second in text:gmatch(pattern) do all = all .. first .. ',' .. (second or '') .. ';' end
  return all
end
local digest = ''
local function note(succeeded, ...)
  local results = {...}
  -- An error's message starts with its place.
  if not succeeded then results = {results[1]:sub(-15)} end
  digest = redis.sha1hex(digest .. table.concat(results, '|'))
end
for _ = 1, 10000 do
  local text, pattern = spell(letters, 12), spell(syntax, 5)
  note(pcall(string.find, text, pattern, below(9) - 3))
  note(pcall(string.match, text, pattern))
  note(pcall(string.gsub, text, pattern, '<%1>'))
  note(pcall(string.gsub, text, pattern, {a = 'A', [''] = 0, [2] = 'two'}))
  note(pcall(all_matches, text, pattern))
end
return digest
