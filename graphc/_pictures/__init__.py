"""Pictures of networks and Programs that need no outside tool: SVG, and the page of `graphc inspect --html`."""
