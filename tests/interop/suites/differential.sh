#!/usr/bin/env bash
# Random commands, sent to slotcache and to Redis alike.
exec python3 -B "$(dirname "$0")/../differential"
