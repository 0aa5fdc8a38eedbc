#!/usr/bin/env bash
# Random commands, sent to slotcache and to Redis alike.
exec python3 "$(dirname "$0")/../differential"
