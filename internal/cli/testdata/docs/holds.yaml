tenants:
  bank: {require_approval: true, approval_expiry: 3d}
