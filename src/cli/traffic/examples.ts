/** The text that follows the flags in each command's help. */
export const EXAMPLES: Record<string, string> = {
  tail: `
Examples:
  hotrail tail
  hotrail tail 224.0.0.69:9191 --name 'Ad::.*' --filter 'country=US|CA' --attributes url,country
  hotrail tail ws://127.0.0.1:8887 --channel 224.0.0.69:9191 --event Ad::Click
  hotrail tail events.*.gz --filter 'url=(?!https).*' | jq .attrs.url
  hotrail tail events.gz --schema events.esf > /dev/null`,
  emit: `
Examples:
  hotrail emit Ad::Click url=https://example.com price=1.5 status:uint16=200 'tags=["a","b"]'
  hotrail emit Ping --rate 1000 --duration 10s --to 127.0.0.1:9191
  hotrail emit --file events.jsonl --schema events.esf --rate 500

A named event is sent once, or --count times, or with --rate or --duration until stopped.
Each line of JSON Lines is one event, as tail prints it: {"name": "Ping", "attrs": {"n": 1}}`,
  record: `
Examples:
  hotrail record events.gz
  hotrail record events.gz --from 224.0.0.69:9191 --rotate-every 1h --rotate-size 2G
  hotrail record errors.log --filter 'status=5..' --duration 10m

SIGHUP rotates the journal, unless standard error is a terminal.`,
  replay: `
Examples:
  hotrail replay events.gz
  hotrail replay events.*.gz --speed 10 --to 127.0.0.1:9192
  hotrail replay events.gz --rate 50000 --event Ad::Click`,
};
