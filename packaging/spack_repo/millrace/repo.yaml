repo:
  namespace: millrace
  api: v2.2
