"""The effects that an agent can have, with the guards and the approvals that apply to them."""
