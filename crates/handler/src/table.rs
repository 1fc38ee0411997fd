//! An [`Entity`] that is one row of one table, and the statements that it takes.
//!
//! Each names its columns, so a column that a later migration adds does not disturb a running binary.

use std::fmt::Display;

use database::{Results, Writes};
use sqlx::{
    AssertSqlSafe, Encode, PgConnection, PgExecutor, Postgres, Row, Type,
    postgres::{PgHasArrayType, PgRow},
};

use crate::{
    Entity,
    entity::{AddSave, FreeAndHeld},
};

/// Declares a struct as an [`Entity`]: its table, its key, and all of its other fields.
///
/// ```
/// #[derive(Clone, PartialEq)]
/// struct Seat {
///     id: i64,
///     holder: Option<String>,
///     price: i64,
/// }
///
/// handler::entity!(Seat in "seats", id: i64, { holder, price as "price_cents" });
/// ```
///
/// Every field is read and saved. One that is left out stops the build:
///
/// ```compile_fail,E0063
/// # #[derive(Clone, PartialEq)]
/// # struct Seat { id: i64, holder: Option<String>, price: i64 }
/// handler::entity!(Seat in "seats", id: i64, { holder });
/// ```
#[macro_export]
macro_rules! entity {
    (
        $entity:ident in $table:literal, $key:ident $(as $key_column:literal)?: $key_type:ty,
        { $($field:ident $(as $column:literal)?),* $(,)? }
    ) => {
        impl $crate::Table for $entity {
            type Key = $key_type;
            const NAME: &'static str = $table;
            const COLUMNS: &'static [&'static str] =
                &[$crate::entity!(@column $key $($key_column)?), $($crate::entity!(@column $field $($column)?)),*];

            fn key_field(&self) -> &$key_type {
                &self.$key
            }

            fn read(row: &$crate::sqlx::postgres::PgRow) -> $crate::sqlx::Result<Self> {
                let mut index = 0;
                let mut next = || { index += 1; index - 1 };
                Ok(Self {
                    $key: $crate::sqlx::Row::try_get(row, next())?,
                    $($field: $crate::sqlx::Row::try_get(row, next())?,)*
                })
            }

            fn bind(rows: &[Self], writes: &mut $crate::Writes) {
                writes.bind($crate::column(rows, |row| &row.$key));
                $(writes.bind($crate::column(rows, |row| &row.$field));)*
            }
        }
    };
    (@column $field:ident) => { stringify!($field) };
    (@column $field:ident $column:literal) => { $column };
}

/// What [`entity!`](crate::entity!) implements.
pub trait Table: Clone + PartialEq + Send + Sync + Unpin + 'static {
    /// The type of its key.
    type Key: Clone + Ord + Display + Send + Sync + Type<Postgres> + PgHasArrayType + for<'q> Encode<'q, Postgres>;
    /// The table, as SQL names it.
    const NAME: &'static str;
    /// Its columns, the key first.
    const COLUMNS: &'static [&'static str];

    #[doc(hidden)]
    fn key_field(&self) -> &Self::Key;

    /// Reads a row that starts with [`Self::COLUMNS`].
    #[doc(hidden)]
    fn read(row: &PgRow) -> sqlx::Result<Self>;

    /// Binds an array for each of [`Self::COLUMNS`].
    #[doc(hidden)]
    fn bind(rows: &[Self], writes: &mut Writes);

    /// Reads one row, and does not lock it.
    fn find<'e>(db: impl PgExecutor<'e>, key: Self::Key) -> impl Future<Output = sqlx::Result<Option<Self>>> + Send {
        let Names { table, key: key_column, columns } = Names::of::<Self>();
        let find = format!("SELECT {columns} FROM {table} WHERE {key_column} = $1");
        async { sqlx::query(AssertSqlSafe(find)).bind(key).try_map(|row| Self::read(&row)).fetch_optional(db).await }
    }

    /// Reads those of these rows that exist, in any order, and does not lock them.
    fn find_all<'e>(
        db: impl PgExecutor<'e>,
        keys: Vec<Self::Key>,
    ) -> impl Future<Output = sqlx::Result<Vec<Self>>> + Send {
        let Names { table, key, columns } = Names::of::<Self>();
        let find = format!("SELECT {columns} FROM {table} WHERE {key} = ANY($1)");
        async { sqlx::query(AssertSqlSafe(find)).bind(keys).try_map(|row| Self::read(&row)).fetch_all(db).await }
    }
}

/// Locks with `FOR NO KEY UPDATE`, so that writes which only have a foreign key to these rows need not wait.
impl<T: Table> Entity for T {
    type Id = T::Key;

    fn key(&self) -> T::Key {
        self.key_field().clone()
    }

    async fn lock(db: &mut PgConnection, ids: &[T::Key]) -> sqlx::Result<Vec<T>> {
        let Names { table, key, columns } = Names::of::<T>();
        let lock = format!("SELECT {columns} FROM {table} WHERE {key} = ANY($1) ORDER BY {key} FOR NO KEY UPDATE");
        sqlx::query(AssertSqlSafe(lock)).bind(ids).try_map(|row| T::read(&row)).fetch_all(db).await
    }

    async fn try_lock(db: &mut PgConnection, ids: &[T::Key]) -> sqlx::Result<(Vec<T>, Vec<T::Key>)> {
        Ok(T::try_lock_after(db, Writes::default(), ids).await?.1)
    }

    async fn insert(db: &mut PgConnection, rows: &[T]) -> sqlx::Result<()> {
        save(db, rows, &[]).await
    }

    async fn update(db: &mut PgConnection, rows: &[T]) -> sqlx::Result<()> {
        save(db, &[], rows).await
    }

    async fn try_lock_after(
        db: &mut PgConnection,
        mut first: Writes,
        ids: &[T::Key],
    ) -> sqlx::Result<(Results, FreeAndHeld<T>)> {
        let Names { table, key, columns } = Names::of::<T>();
        let lock = format!(
            "WITH locked_rows AS (SELECT {columns} FROM {table} WHERE {key} = ANY($1) FOR NO KEY UPDATE SKIP LOCKED)
             SELECT *, true FROM locked_rows
             UNION ALL SELECT {columns}, false FROM {table}
             WHERE {key} = ANY(ARRAY(SELECT unnest($1) EXCEPT SELECT {key} FROM locked_rows))"
        );
        first.add("wanted_rows", &lock).bind(ids);
        let ((results, rows), mut free, mut held) = (first.fetch(db, "wanted_rows").await?, Vec::new(), Vec::new());
        for row in rows {
            let entity = T::read(&row)?;
            if row.try_get(T::COLUMNS.len())? { free.push(entity) } else { held.push(entity.key()) }
        }
        Ok((results, (free, held)))
    }

    const ADD_SAVE: Option<AddSave<T>> = Some(add_save);
}

fn add_save<T: Table>(writes: &mut Writes, new: &[T], changed: &[T]) {
    let Names { table, key, columns } = Names::of::<T>();
    let arrays = Vec::from_iter((1..=T::COLUMNS.len()).map(|number| format!("unnest(${number})"))).join(", ");
    if !new.is_empty() {
        add(writes, "inserted_rows", &format!("INSERT INTO {table} ({columns}) SELECT {arrays} RETURNING 1"), new);
    }
    if !changed.is_empty() {
        let changes = T::COLUMNS[1..].iter().map(|column| format!("{0} = new.{0}", quoted(column)));
        let update = format!(
            "UPDATE {table} AS stored SET {} FROM (SELECT {arrays}) AS new ({columns})
             WHERE stored.{key} = ANY($1) AND stored.{key} = new.{key} RETURNING 1",
            Vec::from_iter(changes).join(", "),
        );
        add(writes, "updated_rows", &update, changed);
    }
}

async fn save<T: Table>(db: &mut PgConnection, new: &[T], changed: &[T]) -> sqlx::Result<()> {
    let mut writes = Writes::default();
    add_save(&mut writes, new, changed);
    writes.execute(db).await.map(drop)
}

/// Fails unless every row is written: row-level security and triggers can skip one without an error.
fn add<T: Table>(writes: &mut Writes, name: &'static str, statement: &str, rows: &[T]) {
    T::bind(rows, writes.add(name, statement));
    writes.expect(name, T::NAME, rows.len());
}

struct Names {
    table: &'static str,
    key: String,
    columns: String,
}

impl Names {
    fn of<T: Table>() -> Self {
        let columns = Vec::from_iter(T::COLUMNS.iter().map(|column| quoted(column)));
        Self { table: T::NAME, key: columns[0].clone(), columns: columns.join(", ") }
    }
}

/// Quotes a column's name, since a field may be named after a keyword of SQL or Rust, such as `order` or `r#type`.
fn quoted(column: &str) -> String {
    format!("\"{}\"", column.trim_start_matches("r#"))
}
