tenants:
  default:
    deletion_ledger: {path: /mnt/worm/default, retention: 1095d}
