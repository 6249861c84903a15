name: taxed
kind: stream-table
type: left
left: {topic: imports, time: at}
right: {topic: tariffs, key: sku, time: at, versioned: 7300d}
out: {topic: taxed}
