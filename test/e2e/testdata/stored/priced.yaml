name: priced
kind: stream-table
left: {topic: sales, time: at}
right: {topic: prices, time: at, versioned: 24h}
out: {topic: priced}
