name: pairs
kind: stream-stream
left: {topic: orders, time: at}
right: {topic: payments, time: at}
out: {topic: pairs}
window: 1h
