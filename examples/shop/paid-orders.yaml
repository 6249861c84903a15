# Pairs each order with its payment, which comes within the hour.
name: paid-orders
kind: stream-stream
type: inner
left:  {topic: orders, key: order_id, time: placed_at}
right: {topic: payments, key: order_id, time: paid_at}
out:   {topic: paid-orders, format: json}
before: 0s
after: 1h
# The files are imported one after the other, so an order waits for as long as they span.
grace: 7d
