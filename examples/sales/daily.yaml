name: sales-daily
in:
  topic: orders
  time: placed_at
  id: order_id
  where: status == "paid"
group_by: {shop: shop}
window: 1d
time_zone: Asia/Jakarta
measures:
  orders: count()
  customers: distinct(customer)
  usual_price: p50(price)
emit: final
