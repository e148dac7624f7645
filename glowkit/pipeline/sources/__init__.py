"""Where assets come from: folders, lists, Objaverse and URLs, and how they are fetched."""
