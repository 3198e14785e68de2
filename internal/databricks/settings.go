package databricks

// Config returns the client's settings, resolved, for another client of the same workspace.
func (c *Client) Config() Config { return c.cfg }
