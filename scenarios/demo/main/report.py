import csv
from datetime import date
from decimal import Decimal

from customers import unique


def parse_orders(lines):
    return [
        (date.fromisoformat(day), name, Decimal(price)) for _, name, day, price in csv.reader(lines)
    ]


def format_orders(orders):
    return [f"{day:%d %b %Y}  {name:20} {price:>10,.2f}" for day, name, price in orders]


def build_report(lines):
    orders = sorted(parse_orders(lines))
    customers = unique([name for _, name, _ in orders])
    return "\n".join([f"{len(customers)} customers", *format_orders(orders)])
