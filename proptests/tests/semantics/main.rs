//! What the public interface means, against oracles that are written from the documentation.

mod conditions;
mod conversions;
mod damage;
mod definitions;
mod effort;
mod error_details;
mod evaluation;
mod generate;
mod handles;
mod index_choice;
mod limits;
mod log_listing;
mod lookups;
mod options;
mod page_descriptions;
mod plans;
mod query_cost;
mod reference;
mod rows;
mod specimen;
mod support;
mod syntax;
mod table_space;
mod tree_space;
mod typing;
