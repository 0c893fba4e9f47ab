import time

from report import build_report

CUSTOMER_COUNT = 110


def format_order(number):
    customer = number * 7919 % CUSTOMER_COUNT
    return f"{number},Customer {customer:04},2026-03-{number % 28 + 1:02},{number % 97}.50"


lines = [format_order(number) for number in range(30_000)]
start = time.process_time()
report = build_report(lines)
print(f"METRIC report_time_ms={(time.process_time() - start) * 1000}")
