window.BENCHMARK_DATA = {
  "lastUpdate": 1735900000000,
  "entries": {
    "Go": [
      {
        "commit": {"id": "bbb", "timestamp": "2025-01-02T12:00:00+02:00"}, "date": 1735890000000, "tool": "go",
        "benches": [{"name": "BenchmarkAdd", "value": 30, "unit": "ns/op\t  16 B/op"}]
      },
      {
        "commit": {"id": "aaa", "timestamp": "2025-01-01T12:00:00Z"}, "date": 1735900000000, "tool": "go",
        "benches": [{"name": "BenchmarkAdd", "value": 20, "unit": "ns/op"}]
      }
    ],
    "Quality": [
      {
        "commit": {"id": "bbb", "timestamp": "2025-01-02T12:00:00+02:00"}, "date": 1735890001000,
        "tool": "customBiggerIsBetter", "benches": [{"name": "Headroom", "value": 5, "unit": "MB"}]
      }
    ]
  }
}
