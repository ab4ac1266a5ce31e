tenants:
  default:
    snapshots: {store: /mnt/backup/default}
