name: sales-hourly
in:
  topic: orders
  time: placed_at
  id: order_id
  where: status == "paid"
group_by: {shop: shop}
window: 1h
measures:
  orders: count()
  revenue: sum(price * quantity)
