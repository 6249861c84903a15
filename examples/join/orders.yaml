# Pairs each order with its payment. The window is too short on purpose; docs/guides/joins.md mends it.
name: j-don-tt
kind: stream-stream
type: inner
left:  {topic: j-don}
right: {topic: j-tt}
out:   {topic: j-out}
window: 5s
grace: 1m
