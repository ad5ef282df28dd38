//! Single Lance files, outside any table.
