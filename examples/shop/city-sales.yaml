# Sums the paid orders by city and hour, into the table city-sales.
name: city-sales
in:
  topic: paid-orders
  time: left.placed_at
  id: right.payment_id
group_by:
  city: left.city
window: 1h
measures:
  payments: count()
  revenue: sum(right.amount)
  largest: max(right.amount)
