name: named
kind: stream-table
type: left
left: {topic: picks}
right: {topic: products, key: sku}
out: {topic: named}
