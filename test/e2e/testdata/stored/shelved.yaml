name: shelved
kind: table-table
left: {topic: shelves, key: holds}
right: {topic: products, key: sku}
out: {topic: shelved}
